"""CSV writers that replace control characters, and guard against formula injection in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from geoassets.common.control_characters import sanitise_cell, sanitise_cells

if TYPE_CHECKING:
    import polars as pl

_FORMULA_START_PATTERN = r"(\s*[=+@\-]|[\t\r])"


def write_frame_csv(table: "pl.DataFrame", file: Path | IO[bytes], **options: Any) -> None:
    """Write `table` with an apostrophe before each string that starts like a formula. `options` go to polars."""
    import polars as pl

    guarded_strings = pl.col(pl.String).str.replace(f"^{_FORMULA_START_PATTERN}", "'$1")
    sanitise_cells(table).with_columns(guarded_strings).write_csv(file, **options)


def write_csv(file: IO[str], header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `rows` of Python values, with an apostrophe before each string that starts like a formula."""
    match_formula_start = re.compile(_FORMULA_START_PATTERN).match

    def format_cell(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        text = sanitise_cell(cell)
        return f"'{text}" if match_formula_start(text) else text

    writer = csv.writer(file, lineterminator="\n")
    for row_group in ([header], rows):
        writer.writerows(map(format_cell, row) for row in row_group)


def remove_formula_guard(text: "pl.Expr") -> "pl.Expr":
    """Return `text` without the apostrophe that `write_csv` or `write_frame_csv` added."""
    return text.str.replace(f"^'{_FORMULA_START_PATTERN}", "$1")
