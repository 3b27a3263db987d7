"""Convert a file's date, time-of-day and time zone columns to the city's local time."""

import re
from collections.abc import Sequence

import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.reason_codes import ReasonCode
from geoassets.inputs.parsing.dates import SPREADSHEET_SERIAL_AT_EPOCH, DateParser
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.parsing.timezones import (
    TimezoneResolver,
    convert_to_local_time,
    is_repeated_local_time,
    parse_declared_offset,
)
from geoassets.inputs.parsing.units import ZONE_ABBREVIATION_ALTERNATIVES
from geoassets.inputs.parsing.values import parse_number

_TIME_OF_DAY_PATTERN = r"(?i)^\d{1,2}[:h]\d{2}[^/]{0,16}$"
_ZONE_ABBREVIATION_PATTERN = rf" ({ZONE_ABBREVIATION_ALTERNATIVES})\b"
_MISSING_TIME_SENTINELS = ["0", "-1", "0.0", "-1.0"]
"""The values that stand for an unknown time in a column of Unix times."""
_MIN_MIDNIGHT_DATE_COUNT = 3
"""A column with at least this many distinct values, all at midnight, is treated as dates, without zone conversion."""


def convert_times(rows: FileRows, columns: Sequence[str], get_timezone: TimezoneResolver) -> None:
    """Convert `columns` (start, then any end times) to local datetimes in place, and add `has_time` and `dst_fold`.

    A row with an unparsable start time is rejected. An unparsable end time is set to null.
    """
    start_column, *end_columns = columns
    _join_time_parts(rows, start_column)
    for end_column in filter(rows.has_values, end_columns):
        start_date = pl.col(start_column).str.replace(r"(?i)[ T,]+\d\d?[:h]\d\d.*$", "")
        rows.set_columns(
            is_end_time_only=_normalize_time_of_day(pl.col(end_column)).str.contains(_TIME_OF_DAY_PATTERN)
            & pl.col(end_column).str.contains("[:hmM]")
        )
        rows.set_columns(
            **{
                end_column: pl.when("is_end_time_only")
                .then(start_date + " " + _normalize_time_of_day(pl.col(end_column)))
                .otherwise(end_column)
            }
        )
    for column in columns:
        _convert_time_column(
            rows,
            column,
            rows.units.get(column) or rows.units.get(start_column, ""),
            get_timezone,
            column == start_column,
        )
    if "is_end_time_only" in rows.frame.columns:
        for end_column in end_columns:
            is_overnight = pl.col("is_end_time_only") & (pl.col(end_column) < pl.col(start_column))
            rows.set_columns(
                **{end_column: pl.col(end_column) + pl.duration(days=is_overnight.fill_null(False).cast(pl.Int32))}
            )
    # Spreadsheets and databases write a date without a time as midnight.
    is_midnight = rows.frame.select(pl.all_horizontal(_is_midnight(name).all() for name in columns)).item()
    rows.set_columns(
        has_time=pl.col("has_time").fill_null(False) & pl.col(start_column).is_not_null() & (not is_midnight)
    )


def _is_midnight(column: str) -> pl.Expr:
    return pl.col(column) == pl.col(column).dt.truncate("1d")


def _convert_time_column(
    rows: FileRows, column: str, declaration: str, get_timezone: TimezoneResolver, is_start: bool
) -> None:
    """Convert `column` to local datetimes in place. `declaration` is the text that gives its format or time zone.

    The result of `DateParser.parse_texts` is held in temporary columns with the prefix `read_`.
    """
    declaration = f"{declaration} {rows.units.get('time_of_day', '')}".strip()
    order_match = re.search(r"(?i)\b(d)d?\W?m|\b(m)m?\W?d|\b(y)y+\W?m", declaration)
    declared_order = (
        order_match and {"d": "dmy", "m": "mdy", "y": "ymd"}[order_match[order_match.lastindex or 0].lower()]
    )
    is_epoch = bool(re.search(r"(?i)unix|epoch", declaration))
    date_parser = DateParser(
        rows.file,
        rows.section,
        getattr(rows.settings, "date_order", None) or declared_order,
        is_epoch,
        rows.date_orders,
    )
    rows.set_columns(**{column: pl.when(~pl.col(column).is_in(_MISSING_TIME_SENTINELS)).then(column)})
    if rows.frame[column].head(1000).str.contains(_ZONE_ABBREVIATION_PATTERN).any():
        zone = pl.coalesce(pl.col(column).str.extract(_ZONE_ABBREVIATION_PATTERN), "^time_zone$")
        rows.set_columns(time_zone=zone, **{column: pl.col(column).str.replace(_ZONE_ABBREVIATION_PATTERN, "")})
    rows.frame = rows.frame.hstack(date_parser.parse_texts(rows.frame[column]).select(pl.all().name.prefix("read_")))
    if rows.frame["read_time"].null_count() > rows.frame[column].null_count():
        is_unparsable = pl.col("read_time").is_null() & ~pl.col(column).str.contains(r"^0000[-:/]00")
        if is_start:
            rows.reject_rows(
                is_unparsable, ReasonCode.INVALID_TIME, pl.format("unreadable date '{}'", pl.col(column).str.head(40))
            )
        else:
            rows.drop_values(is_unparsable, column, "is not a time")
    time, is_fold = pl.col("read_time"), pl.lit(False)
    if rows.frame.select(pl.col("read_has_time").any()).item() and not (
        rows.frame.select(_is_midnight("read_time").all()).item()
        and rows.frame["read_time"].drop_nulls().n_unique() >= _MIN_MIDNIGHT_DATE_COUNT
    ):
        _fill_declared_offsets(rows, column, declaration, get_timezone)
        time, is_fold = _build_local_time(rows, get_timezone)
    converted_columns = {column: time}
    if is_start:
        converted_columns |= {"has_time": pl.col("read_has_time"), "dst_fold": is_fold}
    rows.set_columns(**converted_columns)
    rows.frame = rows.frame.drop("^read_.*$")


def _fill_declared_offsets(rows: FileRows, column: str, declaration: str, get_timezone: TimezoneResolver) -> None:
    """Fill the null UTC offsets from `declaration`, or else from each row's `time_zone`."""
    needs_offset = pl.col("read_offset").is_null() & pl.col("read_has_time")

    def fill_offset(zone_text: str, mask: pl.Expr | bool) -> None:
        if not rows.frame.select((needs_offset & mask).any()).item():
            return
        if (offset := parse_declared_offset(zone_text, pl.col("read_time"), get_timezone)) is None:
            hint = rows.format_unit_hint(column, "Europe/Paris") + ' Use "local" for the city\'s time zone.'
            raise UserError(f"{rows.file}: unknown time zone {zone_text!r} for {column}. {hint}")
        rows.set_columns(read_offset=pl.when(needs_offset & mask).then(offset).otherwise("read_offset"))

    if declaration:
        fill_offset(declaration, True)
    if rows.has_values("time_zone") and "local" not in declaration.lower():
        for zone_text in rows.frame["time_zone"].drop_nulls().unique().sort():
            fill_offset(zone_text, pl.col("time_zone") == zone_text)


def _build_local_time(rows: FileRows, get_timezone: TimezoneResolver) -> tuple[pl.Expr, pl.Expr]:
    """Return `read_time` converted to local time where it has a UTC offset, and whether it is a repeated local time."""
    time, is_fold = pl.col("read_time"), pl.lit(False)
    utc_time = pl.col("read_time") - pl.duration(seconds="read_offset")
    epoch_zone = getattr(rows.settings, "epoch_zone", None)
    for is_epoch in rows.frame["read_is_epoch"].filter(rows.frame["read_offset"].is_not_null()).unique():
        is_converted = (pl.col("read_is_epoch") == is_epoch) & utc_time.is_not_null()
        if is_epoch and epoch_zone:  # These numbers encode a clock's reading, and not an instant.
            time = pl.when(is_converted).then(convert_to_local_time(utc_time, epoch_zone)).otherwise(time)
        else:
            time = pl.when(is_converted).then(convert_to_local_time(utc_time, get_timezone())).otherwise(time)
            is_fold |= is_converted & is_repeated_local_time(utc_time, get_timezone())
    return time, is_fold.fill_null(False)


def _normalize_time_of_day(text: pl.Expr) -> pl.Expr:
    """Return `text` in the format 10:30, from forms such as 10, 10 am, 1030, 10.30 or a spreadsheet's day fraction."""
    seconds = (parse_number(text) * 86_400).round().cast(pl.Int64, strict=False)
    from_day_fraction = (seconds * 1_000_000_000).cast(pl.Time, strict=False).dt.strftime("%H:%M:%S")
    normalized = text.str.replace(r"^(?:1899-12-3\d|1900-01-01|1970-01-01)[ T]", "")
    for pattern, replacement in (
        (r"(?i)^(\d\d?)(?:\.0|\s*h)?(\s*[ap]\.?m\.?)?$", "$1:00$2"),
        (r"(?i)^(\d\d?)\.?([0-5]\d)(\s*[ap]\.?m\.?)?$", "$1:$2$3"),
        (r"^(\d\d?)([0-5]\d)([0-5]\d)$", "$1:$2:$3"),
    ):
        normalized = normalized.str.replace(pattern, replacement)
    return pl.when(text.str.contains(r"^0[.,](\d|\d{3,})$")).then(from_day_fraction).otherwise(normalized)


def _join_time_parts(rows: FileRows, column: str) -> None:
    """Merge any separate year, month, day, hour, minute and time-of-day columns into `column`."""

    def get_integer_text(part: str) -> pl.Expr:
        return pl.col(part).str.strip_suffix(".0")

    if (
        rows.has_values("year")
        and rows.has_values("month")
        and rows.frame.select(get_integer_text(column).str.contains(r"^\d\d?$").all()).item()
    ):
        day = pl.coalesce(get_integer_text("day"), get_integer_text(column))
        rows.set_columns(
            **{
                column: pl.concat_str(
                    get_integer_text("year"), get_integer_text("month"), day.fill_null("?"), separator="-"
                )
            }
        )
    if rows.has_values("hour") and not rows.has_values("time_of_day"):
        rows.set_columns(
            time_of_day=get_integer_text("hour") + (":" + get_integer_text("minute").str.zfill(2)).fill_null("")
        )
    if not rows.has_values("time_of_day"):
        return
    day = pl.col(column).str.replace(r"[ T]00:00(:00(\.0+)?)?$", "")
    time_of_day = _normalize_time_of_day(pl.col("time_of_day"))
    is_date_only = ~day.str.contains(r"\d:\d\d$|\d:\d\d\D|\d{9}") | day.str.contains(r"^\d{4}:\d\d:\d\d$")
    is_time_of_day = time_of_day.str.contains(_TIME_OF_DAY_PATTERN)
    is_datetime = time_of_day.str.contains(r"\d[ T]\d\d?:\d\d|^\d{9}")
    rows.drop_values(is_date_only & ~is_time_of_day & ~is_datetime, "time_of_day", "is not a time of day")
    serial_date = (day.str.extract(r"^([2-7]\d{4})(\.0)?$").cast(pl.Int32) - SPREADSHEET_SERIAL_AT_EPOCH).cast(pl.Date)
    day = pl.coalesce(serial_date.cast(pl.String), day.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "$1-$2-$3"))
    joined = (
        pl.when(is_date_only & is_time_of_day)
        .then(day + " " + time_of_day)
        .when(is_date_only.fill_null(True) & is_datetime)
        .then(time_of_day)
    )
    rows.set_columns(**{column: joined.otherwise(column)})
