"""Correct the common slips in opening hours, and validate them against OpenStreetMap's syntax."""

import polars as pl

_CORRECTIONS = (
    ("[–—]", "-"),
    (r"[;,]?\s*\n\s*", "; "),
    (r"[;,\s]+$", ""),
    (r"(\d:\d\d\+?),(Mo|Tu|We|Th|Fr|Sa|Su|PH|SH)", "$1, $2"),
    # Spreadsheets strip the quotes that the syntax requires around a comment.
    (r"(?i)^((?:only )?by appointment(?: only)?)$", '"$1"'),
)


def correct_opening_hours(hours: pl.Expr) -> pl.Expr:
    """Return `hours` with typographic dashes, line breaks and stray separators replaced."""
    for pattern, replacement in _CORRECTIONS:
        hours = hours.str.replace_all(pattern, replacement)
    return hours


def list_invalid_hours(hours: pl.Series) -> list[str]:
    """Return the distinct values of `hours` that are not in OpenStreetMap's syntax."""
    from opening_hours import validate

    return [text for text in hours.drop_nulls().unique() if not validate(text)]
