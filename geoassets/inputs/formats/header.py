"""Detect a file's header, and combine it with the settings to locate each column and its unit."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from geoassets.common.errors import InputFileError, UserError
from geoassets.config.inputs import FileSettings
from geoassets.inputs.exports.export_format import GENERIC_FORMAT, ColumnConverter, ExportFormat
from geoassets.inputs.exports.known_exports import find_export_format
from geoassets.inputs.exports.open_meteo import parse_preamble_units
from geoassets.inputs.formats.header_rows import collect_row_evidence
from geoassets.inputs.formats.streams import MAX_ROW_BYTES, build_row_length_error
from geoassets.inputs.parsing.columns import InputLayout
from geoassets.inputs.parsing.units import parse_header_unit, parse_title_units

HEADER_SEARCH_ROW_COUNT = 50
MAX_COLUMNS = 16_384


class SchemaMismatchError(InputFileError):
    """The file is not a table, or lacks the input's required columns."""


class EmptyFileError(SchemaMismatchError):
    """The file has no header and no rows."""


@dataclass(frozen=True)
class Header:
    """A file's column names, matched to the columns of an input."""

    file: str
    names: Sequence[str]
    column_indices: Mapping[str, Sequence[int]]
    """The indices in `names` of each matched column of the input."""
    settings: FileSettings
    """The settings of the detected export format, overridden by the user's."""
    data_start_index: int = 0
    """The zero-based index of the first data row."""
    has_header_row: bool = True
    export_format: ExportFormat = GENERIC_FORMAT
    converters: Mapping[str, ColumnConverter] = field(default_factory=dict)
    """The export format's converters for the columns that it has mapped to headers of this file."""
    preamble_units: Mapping[str, str] = field(default_factory=dict)
    """The units that the lines above the header declare, by column."""

    @property
    def units(self) -> dict[str, str]:
        """The unit, time zone or hemisphere of each column, as declared by the settings, header or preamble."""
        header_units = {
            column: parse_header_unit(column, self.names[indices[0]])
            for column, indices in self.column_indices.items()
            if indices
        }
        return {
            **self.preamble_units,
            **{column: unit for column, unit in header_units.items() if unit},
            **self.settings.units,
        }


@dataclass(frozen=True)
class TextBatch:
    """A batch of a file's rows. `cells` has `line`, `error_message` and a text column per header index."""

    header: Header
    cells: pl.LazyFrame

    @classmethod
    def from_cells(cls, header: Header, cells: pl.DataFrame) -> "TextBatch":
        """Return `cells` without blank rows; raise `UserError` if a row is longer than `MAX_ROW_BYTES`."""
        text_columns = pl.exclude("line")
        if cells.select((pl.sum_horizontal(text_columns.str.len_bytes()) > MAX_ROW_BYTES).any()).item():
            raise build_row_length_error(header.file)
        is_not_blank = text_columns.str.contains(r"[^\s\x00]").fill_null(False)
        # Fast path: if the first column is never blank, no row is.
        has_no_blank_rows = cells.select("0").select(is_not_blank.all()).item()
        return cls(header, (cells if has_no_blank_rows else cells.filter(pl.any_horizontal(is_not_blank))).lazy())


@dataclass(frozen=True)
class HeaderDetector:
    """Detects the header of the file `file_name` and matches it to `layout`."""

    file_name: str
    layout: InputLayout
    settings: FileSettings

    def match_column_names(self, names: Sequence[str]) -> Header:
        """Return the validated header for a format that stores its column `names`."""
        if not names:
            raise self._build_empty_file_error()
        header = self._build_header(names, 0)
        self._validate_header(header)
        return header

    def has_required_columns(self, names: Sequence[str]) -> bool:
        """Return whether `names`, read as a header, provide all required columns."""
        return not self._find_missing_columns(self._build_header(names, 0))

    def has_header(self, rows: Sequence[Sequence[str]]) -> bool:
        """Return whether one of the first `rows` of a table is a header with all required columns."""
        return any(not self._find_missing_columns(header) for header in self._list_candidates(rows))

    def detect_header(self, rows_by_interpretation: Mapping[str, Sequence[Sequence[str]]]) -> tuple[str, Header]:
        """Return the key in `rows_by_interpretation` that has the best header row, and that validated header.

        Each entry holds the first rows under one interpretation of the file, such as one separator or one sheet.
        """
        candidates = [
            (key, header) for key, rows in rows_by_interpretation.items() for header in self._list_candidates(rows)
        ]
        if not candidates:
            raise self._build_empty_file_error()
        key, header = max(
            candidates,
            key=lambda candidate: (
                not self._find_missing_columns(candidate[1]),
                len(candidate[1].column_indices),
                -candidate[1].data_start_index,
                len(candidate[1].names),
            ),
        )
        self._validate_header(header)
        preamble_rows = rows_by_interpretation[key][: header.data_start_index - header.has_header_row]
        title_units = parse_preamble_units(preamble_rows) or parse_title_units(preamble_rows)
        preamble = {column: unit for column, unit in title_units.items() if column in header.column_indices}
        return key, replace(header, preamble_units=preamble)

    def _build_empty_file_error(self) -> EmptyFileError:
        return EmptyFileError(self.file_name, "is empty", "Add rows or remove the file.")

    def _list_candidates(self, rows: Sequence[Sequence[str]]) -> Iterator[Header]:
        """Yield a header for each non-blank row among the first `rows`. That of a data row has no matched columns."""
        for evidence in collect_row_evidence(rows):
            row = rows[evidence.row_index][:MAX_COLUMNS]
            header = self._build_header(row, evidence.row_index)
            if header.has_header_row:
                matched_indices = {index for indices in header.column_indices.values() for index in indices}
                is_plausible = evidence.can_be_header(len(matched_indices))
            else:  # The row is data. An export without a header row is known by its values alone, which is weak.
                is_plausible = bool(self.settings.header) or not evidence.follows_header
                header = replace(header, data_start_index=evidence.first_data_index)
            yield header if is_plausible else Header(self.file_name, row, {}, self.settings, evidence.row_index + 1)

    def _build_header(self, row: Sequence[str], row_index: int) -> Header:
        user_settings = self.settings.model_dump(exclude_defaults=True)
        export_format = find_export_format(self.layout.section, row)
        export_settings = dict(export_format.settings)
        if export_format is not GENERIC_FORMAT:
            row = [re.sub(export_format.header_suffix_pattern, "", cell, flags=re.IGNORECASE) for cell in row]
        merged_mappings = {
            key: export_settings.get(key, {}) | user_settings.get(key, {}) for key in ("columns", "units")
        }
        settings = self.settings.model_copy(update=export_settings | user_settings | merged_mappings)
        # A header row in the file takes precedence over the `header` setting.
        column_indices = self.layout.match_headers(row, settings.columns)
        names, has_header_row = row, True
        if settings.header and len(row) >= len(settings.header) and self.layout.find_missing_columns(column_indices):
            names, has_header_row = [*settings.header, *[""] * (len(row) - len(settings.header))], False
            column_indices = self.layout.match_headers(names, settings.columns)
        mapped_columns = self.layout.match_mapped_headers(names, settings.columns).keys() - self.settings.columns.keys()
        converters = {
            column: convert for column, convert in export_format.converters.items() if column in mapped_columns
        }
        data_start_index = row_index + has_header_row
        return Header(
            self.file_name, names, column_indices, settings, data_start_index, has_header_row, export_format, converters
        )

    def _find_missing_columns(self, header: Header) -> list[str]:
        present_columns = [column for column, indices in header.column_indices.items() if indices]
        if getattr(header.settings, "user", None):
            present_columns.append("user_id")
        return self.layout.find_missing_columns(present_columns)

    def _validate_header(self, header: Header) -> None:
        header_preview = ", ".join(" ".join(cell.split())[:30] for cell in header.names[:15])
        section = self.layout.section
        if missing_columns := self._find_missing_columns(header):
            hint = (
                f"Rename a column, or map it in city.toml under [{section}.columns]: "
                f'{missing_columns[0]} = "your header".'
            )
            hint += (
                " For a single user's file, set user."
                if missing_columns == ["user_id"]
                else " If the file has no header row, set header."
            )
            raise SchemaMismatchError(
                self.file_name,
                f"has no column for {' or '.join(missing_columns)} (it has: {header_preview})",
                setting_hint=hint,
            )
        if unmatched_columns := self.settings.columns.keys() - header.column_indices.keys():
            column = min(unmatched_columns)
            description = f"{self.settings.columns[column]!r}, which city.toml names under [{section}.columns]"
            raise UserError(f"{self.file_name} has no column {description}. It has: {header_preview}.")
        if unknown_columns := self.settings.units.keys() - self.layout.aliases.keys():
            column = min(unknown_columns)
            raise UserError(
                f"city.toml: unknown column {column!r} in [{section}.units]. "
                f"Valid columns: {', '.join(self.layout.aliases)}."
            )
        normalized_names = ["".join(name.casefold().replace("_", "").split()) for name in header.names]
        for index in (index for indices in header.column_indices.values() for index in indices):
            if normalized_names.count(normalized_names[index]) > 1:
                raise UserError(
                    f"{self.file_name} has two columns named {header.names[index]!r}. Rename or remove one."
                )
