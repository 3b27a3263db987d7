"""Replacement of the code points that file formats forbid or that terminals interpret."""

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_REPLACEMENT_CHARACTER = "\ufffd"
_C0_CONTROLS = range(0x20)
_DELETE_AND_C1_CONTROLS = range(0x7F, 0xA0)
_LINE_SEPARATORS = 0x2028, 0x2029
_SURROGATES = range(0xD800, 0xE000)
"""Code points that UTF-8 cannot encode. Python decodes invalid bytes in paths and arguments to them."""
_NONCHARACTERS = *range(0xFDD0, 0xFDF0), *(plane << 16 | offset for plane in range(17) for offset in (0xFFFE, 0xFFFF))
_CONTROL_PICTURES_START = 0x2400

_INVALID_REPLACEMENTS = dict.fromkeys((*_SURROGATES, *_NONCHARACTERS), _REPLACEMENT_CHARACTER)
_LABEL_REPLACEMENTS = _INVALID_REPLACEMENTS | dict.fromkeys(
    (*_C0_CONTROLS, *_DELETE_AND_C1_CONTROLS, *_LINE_SEPARATORS), " "
)
_CELL_REPLACEMENTS = {
    **_INVALID_REPLACEMENTS,
    **dict.fromkeys(_DELETE_AND_C1_CONTROLS, _REPLACEMENT_CHARACTER),
    **{code: chr(_CONTROL_PICTURES_START + code) for code in _C0_CONTROLS if chr(code) not in "\t\n\r"},
}


def sanitise_label(text: str) -> str:
    """Return `text` as one line that is valid in XML, HTML and iCalendar, and has no terminal escape sequence.

    Control characters and line breaks become spaces. Surrogates and noncharacters become U+FFFD.
    """
    return text if text.isprintable() else text.translate(_LABEL_REPLACEMENTS)


def sanitise_cell(text: str) -> str:
    """Return `text` for a cell of a CSV file or a GeoPackage, in which only tabs and line breaks remain as controls.

    Each other C0 control becomes its own symbol, such as U+241B for ESC, so that ids that differ in it stay distinct.
    """
    return text if text.isprintable() else text.translate(_CELL_REPLACEMENTS)


def sanitise_cells(table: "pl.DataFrame") -> "pl.DataFrame":
    """Return `table` with `sanitise_cell` applied to its string columns."""
    import polars as pl

    replacements = {chr(code): symbol for code, symbol in _CELL_REPLACEMENTS.items() if code not in _SURROGATES}
    return table.with_columns(pl.col(pl.String).str.replace_many(replacements))


def replace_invalid_code_points(text: str) -> str:
    """Return `text` with U+FFFD in place of surrogates and noncharacters, which I-JSON (RFC 7493) forbids."""
    return _compile_pattern(_INVALID_REPLACEMENTS).sub(_REPLACEMENT_CHARACTER, text)


def escape_json_controls(json_text: str) -> str:
    """Return `json_text` with escapes for the code points that JSON allows raw and `sanitise_label` would replace."""
    pattern = _compile_pattern(code for code in _LABEL_REPLACEMENTS if code not in _C0_CONTROLS)
    return pattern.sub(lambda match: json.dumps(match[0])[1:-1], json_text)


def _compile_pattern(code_points: Iterable[int]) -> re.Pattern[str]:
    return re.compile(f"[{''.join(map(chr, code_points))}]")
