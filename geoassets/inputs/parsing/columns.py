"""Match a file's headers to an input's columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from geoassets.common.errors import UserError, format_suggestions
from geoassets.config.inputs import ColumnMapping
from geoassets.inputs.parsing.units import expand_aliases

_COALESCED_COLUMNS = ("url", "category", "uncertainty_m")
"""These columns take the first non-null value of all matching headers, because the preferred one is often empty."""
JOINED_COLUMNS = ("is_obscured", "is_closed")
"""These columns take the values of all matching headers, joined by `JOINED_CELL_SEPARATOR`: any one may be true."""
JOINED_CELL_SEPARATOR = "|"


def normalize_header(header: str) -> str:
    """Return `header` case-folded, without whitespace or punctuation."""
    return re.sub(r"[\W_]+", "", header.casefold())


@dataclass(frozen=True)
class InputLayout:
    """The columns of the input whose table in `city.toml` is `section`, and the headers that match them."""

    section: str
    aliases: Mapping[str, str]
    """The alternative normalized headers of each column, separated by spaces, in order of preference."""
    required_column_groups: Sequence[Sequence[str]]
    """Groups of columns. A file must have at least one column of each group."""
    time_column: str | None = None
    """The name of the timestamp column, if the input has one."""
    literal_columns: Sequence[str] = ()
    """The columns that a person types on purpose, where a word such as "Unknown" is a value and not a missing one."""

    @cached_property
    def _aliases_by_column(self) -> dict[str, list[str]]:
        return {
            column: [normalize_header(column), *other_aliases.split()] for column, other_aliases in self.aliases.items()
        }

    @cached_property
    def _aliases_by_header_with_unit(self) -> dict[str, dict[str, str]]:
        return {column: expand_aliases(column, aliases) for column, aliases in self._aliases_by_column.items()}

    @cached_property
    def _known_headers(self) -> set[str]:
        return set().union(*self._aliases_by_column.values(), *self._aliases_by_header_with_unit.values())

    def match_mapped_headers(self, headers: Sequence[str], mapping: ColumnMapping) -> dict[str, list[int]]:
        """Return the indices in `headers` that `mapping` gives each column. A column mapped to "" gets none."""
        if unknown_columns := mapping.keys() - self.aliases.keys():
            column = min(unknown_columns)
            hint = format_suggestions(column, self.aliases) or f" Valid columns: {', '.join(self.aliases)}."
            raise UserError(f"city.toml: unknown column {column!r} in [{self.section}.columns].{hint}")
        column_indices = {}
        normalized_headers = [normalize_header(header) for header in headers] if mapping else []
        for column, mapped_headers in mapping.items():
            names = [mapped_headers] if isinstance(mapped_headers, str) else mapped_headers
            expected_headers = [normalize_header(name) for name in names if name]
            indices = [normalized_headers.index(name) for name in expected_headers if name in normalized_headers]
            if indices or not expected_headers:
                column_indices[column] = indices
        return column_indices

    def match_headers(self, headers: Sequence[str], mapping: ColumnMapping) -> dict[str, list[int]]:
        """Return the indices in `headers` of each matched column: by `mapping`, or else by the aliases."""
        column_indices = self.match_mapped_headers(headers, mapping)
        normalized_headers = [normalize_header(header) for header in headers]
        used_indices = {index for indices in column_indices.values() for index in indices}
        # The second and third variants of the headers read "Latitude (WGS84)" as "Latitude", and temp_f as temp.
        unbracketed_headers = [normalize_header(re.sub(r"[(\[].*", "", header)) for header in headers]
        if self._known_headers.isdisjoint([*normalized_headers, *unbracketed_headers]):
            return column_indices
        for column, header_variants in [
            (column, header_variants)
            for header_variants in (normalized_headers, unbracketed_headers, None)
            for column in self.aliases
        ]:
            if column not in column_indices:
                header_variants = header_variants or [
                    self._aliases_by_header_with_unit[column].get(name, name) for name in unbracketed_headers
                ]
                unused_indices = [
                    header_variants.index(alias)
                    for alias in self._aliases_by_column[column]
                    if alias in header_variants and header_variants.index(alias) not in used_indices
                ]
                if unused_indices:
                    takes_all = column in _COALESCED_COLUMNS or column in JOINED_COLUMNS
                    column_indices[column] = unused_indices if takes_all else unused_indices[:1]
                    used_indices.update(column_indices[column])
        return column_indices

    def find_missing_columns(self, present_columns: Iterable[str]) -> list[str]:
        """Return the first column of each required group that has none among `present_columns`."""
        return [group[0] for group in self.required_column_groups if not set(group) & set(present_columns)]
