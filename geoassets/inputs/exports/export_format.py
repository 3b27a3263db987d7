"""Describe an export format: its signature, and the settings and conversions that are needed to read it."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

DEFAULT_USER_ID = "me"
"""The user id for an export without a user column, unless its directory name supplies one."""
PLACE_INPUTS = "pois new_pois"
NUMBER_PATTERN, FIELD_PATTERN = r"-?[\d.]*", r"[^\t]*"

type ColumnConverter = Callable[[Mapping[str, pl.Expr]], pl.Expr]
"""Returns a column's text from the cells of the headers that are mapped to it, keyed by normalized header."""


@dataclass(frozen=True, eq=False)
class ExportFormat:
    """The signature of an export format, and how its files are read."""

    inputs: str = ""
    """The names of the inputs that the format applies to, separated by spaces."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Settings as in the input's table in `city.toml`, which overrides them."""
    headers: str = ""
    """The required normalized headers, separated by spaces, with | between alternatives."""
    pattern: str = "(?!)"
    """A regular expression for the whole first row, joined with tabs. It is used only if `headers` is empty."""
    converters: Mapping[str, ColumnConverter] = field(default_factory=dict)
    """The converter of each column whose values are not simply the first non-empty cell of its headers."""
    header_suffix_pattern: str = "(?!)"
    """A regular expression for a suffix that is removed from each header."""

    def matches_row(self, input_name: str, row: Sequence[str], normalized_cells: Collection[str]) -> bool:
        """Return whether a file of the input `input_name` whose first row is `row` has this format."""
        if input_name not in self.inputs.split():
            return False
        if not self.headers:
            return bool(re.fullmatch(rf"(?:{self.pattern})\t?", "\t".join(row), re.IGNORECASE))
        return all(any(name in normalized_cells for name in group.split("|")) for group in self.headers.split())


GENERIC_FORMAT = ExportFormat()
"""The format of a file that is no known export."""
