"""Parse ids, numbers, measurements and tags from text columns."""

import html
from collections.abc import Callable
from urllib.parse import unquote_plus

import polars as pl

from geoassets.common.errors import UserError
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.parsing.units import UNITS_BY_COLUMN, find_conversion

_DELIMITED_TAG_PATTERN = r"""[^,;|\s#\[\]{}"'](?:[^,;|\n]*[^,;|\s\[\]{}"'])?"""
_MIN_DELIMITED_FRACTION = 0.4
"""Spaces do not separate tags if at least this fraction of the rows with a delimiter or a space have a delimiter."""
_LOWERCASE_TEXT = pl.first().fill_null("").str.normalize("NFC").str.to_lowercase()
_HOURS_AND_MINUTES_PATTERN = r"(?i)^(\d+)\s*(?::|h(?:ours?|rs?)?)\s*(\d\d?)\s*(?:m|mins?|minutes?|:00)?$"


def clean_ids(rows: FileRows, *columns: str) -> None:
    """Strip the `.0` from id `columns` that were saved as floats; raise `UserError` for ids in scientific notation."""
    for column in filter(rows.has_values, columns):
        ids = pl.col(column)
        rows.raise_if_any_row(
            ids.str.contains(r"^\d(?:[.,]\d+[eE]\+?|[eE]\+)\d+$"),
            column,
            f"in {column} was rounded by a spreadsheet, so distinct ids may collide. "
            "Export the file again with that column formatted as text.",
        )
        # pandas writes an integer column that has nulls as floats, such as 12.0.
        if rows.frame.select(ids.str.contains(r"^\d+\.0$").all()).item():
            rows.set_columns(**{column: ids.str.strip_suffix(".0")})


def parse_number(text: str | pl.Expr) -> pl.Expr:
    """Parse `text`, a column name or expression, as finite floats with a decimal point or comma; null if invalid."""
    text = (pl.col(text) if isinstance(text, str) else text).str.normalize("NFKC")
    value = text.str.replace_many([",", "−"], [".", "-"]).cast(pl.Float64, strict=False)
    return pl.when(value.is_finite()).then(value)


def get_declared_conversion(rows: FileRows, column: str) -> tuple[float, float]:
    """Return the `(scale, shift)` for the declared unit of `column`; raise `UserError` if that unit is unknown."""
    declaration = rows.units.get(column, "")
    if (conversion := find_conversion(column, declaration)) is None:
        example = max(list(UNITS_BY_COLUMN[column])[:2], key=len)
        hint = "Use WGS 84 degrees." if column in ("lat", "lon") else rows.format_unit_hint(column, example)
        raise UserError(f"{rows.file}: unknown unit {declaration!r} for {column}. {hint}")
    return conversion


def convert_measurement(rows: FileRows, column: str) -> None:
    """Convert `column` in place to floats in its standard unit, and set invalid values to null.

    A unit suffix on a value takes precedence over the unit that is declared for the column.
    """
    if not rows.has_values(column):
        rows.set_columns(**{column: pl.lit(None, pl.Float64)})
        return
    signed_text = pl.col(column).str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)[-−]$", "-$1$2")
    default_conversion = get_declared_conversion(rows, column)
    parts = signed_text.str.extract_groups(r"^(.*\d)\s*([\p{L}°℃℉%./ ]*)$").struct
    suffixes = rows.frame.select(parts[1].drop_nulls().unique()).to_series()
    conversions = [
        find_conversion(column, suffix) or (None, None) if suffix.strip("°º. ") else default_conversion
        for suffix in suffixes
    ]
    scale, shift = (
        parts[1].replace_strict(
            suffixes, pl.Series([pair[index] for pair in conversions], dtype=pl.Float64), default=None
        )
        for index in (0, 1)
    )
    value = (parse_number(parts[0]) * scale + shift).round(6)
    if "h" in UNITS_BY_COLUMN[column]:
        duration_parts = pl.col(column).str.extract_groups(_HOURS_AND_MINUTES_PATTERN).struct
        value = pl.coalesce(60 * parse_number(duration_parts[0]) + parse_number(duration_parts[1]), value)
        is_over_a_day = parse_number(column) > 24 * 60
        if column not in rows.units and (rows.frame.select(is_over_a_day.mean()).item() or 0) > 0.5:
            rows.raise_if_any_row(
                is_over_a_day,
                column,
                f"exceeds 24 hours if the unit is minutes. {rows.format_unit_hint(column, 'seconds')}",
            )
    rows.set_columns(converted=value)
    rows.drop_values(
        pl.col("converted").is_null() & pl.col(column).is_not_null(), column, "is not a number in a known unit"
    )
    rows.frame = rows.frame.drop(column).rename({"converted": column})


def map_distinct(texts: pl.Series, function: Callable[[str], str]) -> pl.Series:
    """Return `texts` mapped through `function`, which is called once per distinct non-null value."""
    distinct_values = texts.drop_nulls().unique()
    return texts.replace(distinct_values, pl.Series([function(text) for text in distinct_values], dtype=pl.String))


def decode_owner_names(rows: FileRows) -> None:
    """Decode the column `owner_name`, if the file states that it is URL-encoded."""
    if rows.units.get("owner_name") == "url-encoded":
        rows.set_columns(owner_name=map_distinct(rows.frame["owner_name"], unquote_plus))


def split_url_encoded_tags(texts: pl.Series) -> pl.Series:
    """Return a list of lowercase tags for each of `texts`, whose tags are URL-encoded and separated by commas."""
    tags = _evaluate_in_parallel(texts, _LOWERCASE_TEXT.str.extract_all("[^,]+"))
    distinct_values = tags.explode().drop_nulls().unique()
    decoded_tags = pl.Series([unquote_plus(tag).lower() for tag in distinct_values], dtype=pl.String)
    return tags.list.eval(pl.element().replace(distinct_values, decoded_tags))


def split_tags(texts: pl.Series) -> pl.Series:
    """Return a list of lowercase tags for each of `texts`.

    Commas, semicolons and vertical bars separate tags. Spaces do too, subject to `_MIN_DELIMITED_FRACTION`.
    """
    texts = _evaluate_in_parallel(texts, _LOWERCASE_TEXT)
    if len(escaped_indices := texts.str.contains(r"&#?\w+;").arg_true()):
        texts = texts.scatter(escaped_indices, map_distinct(texts.gather(escaped_indices), html.unescape))
    sample = texts.gather_every(1 + len(texts) // 100_000)
    delimited_count, delimited_or_spaced_count = (
        int(sample.str.contains(pattern).sum()) for pattern in ("[,;|]", r"[,;|\s]")
    )
    is_delimited = delimited_count >= _MIN_DELIMITED_FRACTION * delimited_or_spaced_count
    return _evaluate_in_parallel(
        texts, pl.first().str.extract_all(_DELIMITED_TAG_PATTERN if is_delimited else r"[^,;|\s#\[\]]+")
    )


def _evaluate_in_parallel(texts: pl.Series, expression: pl.Expr) -> pl.Series:
    return texts.to_frame().lazy().select(expression).collect(engine="streaming").to_series()
