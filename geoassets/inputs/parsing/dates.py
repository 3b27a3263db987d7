"""Parse dates and times in the common formats, without converting between time zones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import polars as pl
from dateutil import parser

from geoassets.common.errors import UserError
from geoassets.inputs.parsing.values import parse_number

_TIME_OF_DAY_PATTERN = (
    r"(?i)(?:^|[T\s,_]+)(?<hour>\d{1,2})[:h](?<minute>\d{2})(?::(?<second>\d{2}(?:[.,]\d+)?))?\s*(?<meridiem>[ap])?(?:\.?m\.?)?"
    r"\s*(?<utc>z|utc|gmt)?\s*(?:(?<sign>[+-])(?<hours>\d{1,2}):?(?<minutes>\d{2})?)?(?:\s+|$)"
)
_YEAR_FIRST_DATE_PATTERN = re.compile(r"(\d{4})\s*[-/.:年]\s*(\d{1,2})\s*[-/.:月]\s*(\d{1,2})[日.]?")
_AMBIGUOUS_DATE_PATTERN = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{2})")
_COMPACT_DATETIME_PATTERN = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)[T_ ]([0-2]\d)([0-5]\d)([0-5]\d)?(Z)?$"
_YEAR_PATTERN, _MONTH_PATTERN, _DAY_PATTERN, _SHORT_YEAR_PATTERN = (
    r"((?:19|20)\d\d)",
    "(0[1-9]|1[0-2])",
    r"(0[1-9]|[12]\d|3[01])",
    r"(\d\d)",
)
_COMPACT_TIME_PATTERN = r"(?:([01]\d|2[0-3])([0-5]\d)?([0-5]\d)?)?$"
_FIRST_FIELD_BY_ORDER = {"dmy": "day", "mdy": "month", "ymd": "year"}
_SPREADSHEET_SERIAL_RANGE = (20_000, 80_000)
SPREADSHEET_SERIAL_AT_EPOCH = 25_569
"""The serial date, a count of days, that spreadsheets store for 1970-01-01."""
_MIN_EPOCH_SECONDS = 1e8
"""A time in 1973. A column with a smaller median is not inferred to hold Unix times."""


class DateOrderError(UserError):
    """The order of day, month and year cannot be inferred from a column's values."""


@dataclass(frozen=True)
class DateParser:
    """A parser of one date column. `order` is "dmy", "mdy", "ymd", or None to infer it from the values."""

    file: str
    section: str
    """The name of the table in `city.toml` that holds the file's settings."""
    order: str | None
    is_epoch: bool
    """Whether the file declares that its numbers are Unix times."""
    possible_orders: set[str]
    """The field orders that fit the file's dates. Inferring the order removes those that do not fit this column."""

    def parse_texts(self, texts: pl.Series) -> pl.DataFrame:
        """Parse `texts` into the columns `time`, `has_time`, `is_epoch` and `offset` (seconds ahead of UTC, or null).

        The parsers run from fastest to slowest, each only on the values that are still unparsed.
        """
        times = texts.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False, cache=False)
        # That format would also parse 03-04-12 as a date in the year 3.
        times = times.set(times.dt.year().fill_null(1000) < 1000, None)
        parsed = times.to_frame("time").with_columns(
            has_time=times.is_not_null(), offset=pl.lit(None, pl.Int64), is_epoch=False
        )
        for parse in (self._parse_numeric, self._parse_formatted):
            if len(unparsed_indices := (parsed["time"].is_null() & texts.is_not_null()).arg_true()):
                batch = parse(texts.gather(unparsed_indices).str.normalize("NFKC").to_frame("text"))
                parsed = parsed.with_columns(parsed[column.name].scatter(unparsed_indices, column) for column in batch)
        return parsed

    def _parse_numeric(self, texts: pl.DataFrame) -> pl.DataFrame:
        """Parse dates without separators, spreadsheet serial dates, and Unix times in seconds to nanoseconds."""
        values = texts.select(parse_number("text")).to_series()
        numeric_texts = texts["text"].filter(values.is_not_null()).str.strip_suffix(".0")
        median = float(np.median(values.drop_nulls())) if len(numeric_texts) else 0
        value = pl.lit(values)
        if len(numeric_texts) and (text_with_separators := self._insert_separators(numeric_texts)) is not None:
            return self._parse_formatted(texts.select(text=text_with_separators))
        if _SPREADSHEET_SERIAL_RANGE[0] <= median < _SPREADSHEET_SERIAL_RANGE[1]:
            time = ((value - SPREADSHEET_SERIAL_AT_EPOCH) * 86_400).round().mul(1e6).cast(pl.Int64, strict=False)
            return pl.select(time=time.cast(pl.Datetime("us")), has_time=value.is_not_null())
        if (
            rounded_texts := numeric_texts.filter(numeric_texts.str.contains(r"^\d[.,]\d{1,6}[eE]\+?\d+$"))
        ).len() > len(numeric_texts) / 2:
            hint = "Export the file again with that column formatted as text."
            raise UserError(f"{self.file}: timestamp {rounded_texts[0]!r} was rounded by a spreadsheet. {hint}")
        magnitude = value.abs()
        microseconds_per_unit = (
            pl.when(magnitude < 1e11)
            .then(1e6)
            .when(magnitude < 1e14)
            .then(1e3)
            .when(magnitude < 1e17)
            .then(1)
            .otherwise(1e-3)
        )
        is_epoch = ((magnitude < 1e19) & (self.is_epoch or median >= _MIN_EPOCH_SECONDS)).fill_null(False)
        time = pl.when(is_epoch).then(value * microseconds_per_unit).round().cast(pl.Int64).cast(pl.Datetime("us"))
        return pl.select(
            time=time, has_time=is_epoch, offset=pl.when(is_epoch).then(pl.lit(0, pl.Int64)), is_epoch=is_epoch
        )

    def _insert_separators(self, digits: pl.Series) -> pl.Expr | None:
        """Return the column `text` with date separators inserted, or None unless 90% of `digits` look like dates."""
        sample = digits.gather_every(1 + len(digits) // 1000)
        if self.is_epoch:
            return None
        for year_pattern in (_YEAR_PATTERN, _SHORT_YEAR_PATTERN):
            field_patterns = {"y": year_pattern, "m": _MONTH_PATTERN, "d": _DAY_PATTERN}
            patterns = {
                order: "^" + "".join(field_patterns[letter] for letter in order) + _COMPACT_TIME_PATTERN
                for order in _FIRST_FIELD_BY_ORDER
            }
            # A spreadsheet drops the leading zero from 01052019.
            matching_orders = [
                order
                for order, pattern in patterns.items()
                if sample.str.replace(r"^\d{7}$", "0$0").str.contains(pattern).sum() >= 0.9 * len(sample)
            ]
            # One or two recent Unix times can match a date with a two-digit year by coincidence.
            may_be_unix_time = (
                year_pattern == _SHORT_YEAR_PATTERN
                and sample.n_unique() < 3
                and re.fullmatch(r"1[0-7]\d{8}", sample[0])
            )
            if not matching_orders or (may_be_unix_time and not self.order):
                continue
            if year_pattern == _SHORT_YEAR_PATTERN and not self.order and len(sample[0]) > 8:
                raise UserError(
                    f"{self.file}: times such as {sample[0]} could be dates without separators or Unix times. In "
                    f'city.toml, set date_order under [{self.section}], or set the column to "unix" '
                    f"under [{self.section}.units]."
                )
            if self.order in matching_orders:
                order = self.order
            elif "ymd" in matching_orders and year_pattern == _YEAR_PATTERN:
                order = "ymd"
            else:
                order = matching_orders[0]
            groups = (
                pl.col("text")
                .str.strip_suffix(".0")
                .str.replace(r"^\d{7}$", "0$0")
                .str.extract_groups(patterns[order])
                .struct
            )
            time_of_day = " " + groups[3] + ":" + groups[4].fill_null("00") + ":" + groups[5].fill_null("00")
            return pl.format("{}/{}/{}{}", groups[0], groups[1], groups[2], time_of_day.fill_null(""))
        return None

    def _parse_formatted(self, texts: pl.DataFrame) -> pl.DataFrame:
        """Parse dates with separators or month names, each with an optional time of day and UTC offset."""
        text = (
            pl.col("text")
            .str.replace(_COMPACT_DATETIME_PATTERN, "$1-$2-$3 $4:$5:$6$7")
            .str.replace(r"(:\d\d):(Z?)$", "$1$2")
        )
        parts = texts.select(
            text.str.extract_groups(_TIME_OF_DAY_PATTERN).struct.unnest(),
            day=text.str.replace(_TIME_OF_DAY_PATTERN, " ").fill_null(""),
        )
        date_texts = parts["day"].unique(maintain_order=True)
        dates = self._parse_dates([day.strip() for day in date_texts])
        hour, minute = (pl.col(name).cast(pl.Int64) for name in ("hour", "minute"))
        offset_hours, offset_minutes = (pl.col(name).cast(pl.Int64) for name in ("hours", "minutes"))
        hour = (
            pl.when(pl.col("meridiem").is_null())
            .then(hour)
            .otherwise(hour % 12 + 12 * pl.col("meridiem").is_in(["p", "P"]))
        )
        second = parse_number("second").fill_null(0)
        is_valid_time = ((hour * 60 + minute <= 24 * 60) & (minute < 60) & (second < 61)).fill_null(True)
        microseconds = ((hour * 3600 + minute * 60 + second) * 1e6).round().cast(pl.Int64).fill_null(0)
        day = pl.col("day").replace_strict(date_texts, pl.Series(dates, dtype=pl.Date)).cast(pl.Datetime("us"))
        offset = (offset_hours * 3600 + 60 * offset_minutes.fill_null(0)) * pl.when(pl.col("sign") == "-").then(
            -1
        ).otherwise(1)
        return parts.select(
            time=pl.when(is_valid_time).then(day + pl.duration(microseconds=microseconds)),
            has_time=pl.col("hour").is_not_null(),
            offset=pl.when(pl.col("utc").is_not_null() | pl.col("sign").is_not_null()).then(offset.fill_null(0)),
        )

    def _parse_dates(self, texts: list[str]) -> list[date | None]:
        order = self.order or self._infer_date_order(
            [text for text in texts if _AMBIGUOUS_DATE_PATTERN.fullmatch(text)]
        )
        return [_parse_date(text, order) for text in texts]

    def _infer_date_order(self, texts: Sequence[str]) -> str:
        """Return the field order that parses every parsable text; raise `DateOrderError` unless just one does."""
        dates_by_order = {order: [_parse_date(text, order) for text in texts] for order in _FIRST_FIELD_BY_ORDER}
        is_parsable = [any(dates) for dates in zip(*dates_by_order.values(), strict=True)]
        matching_orders = [order for order, dates in dates_by_order.items() if list(map(bool, dates)) == is_parsable]
        # Dates that are separated by dots never have the month first.
        if len(matching_orders) > 1 and "mdy" in matching_orders and all("." in text for text in texts):
            matching_orders.remove("mdy")
        self.possible_orders.intersection_update(matching_orders)
        if len(self.possible_orders) == 1:
            return next(iter(self.possible_orders))
        if not matching_orders:
            date_pairs = list(zip(texts, dates_by_order["dmy"], dates_by_order["mdy"], strict=True))
            day_first_example = next(
                (text for text, dmy_date, mdy_date in date_pairs if dmy_date and not mdy_date), None
            )
            month_first_example = next(
                (text for text, dmy_date, mdy_date in date_pairs if mdy_date and not dmy_date), None
            )
            problem = (
                f"{day_first_example} is day-first but {month_first_example} is month-first"
                if day_first_example and month_first_example
                else "the dates have inconsistent field orders"
            )
        elif ambiguous_texts := [
            text
            for index, text in enumerate(texts)
            if len({dates_by_order[order][index] for order in matching_orders}) > 1
        ]:
            first_fields = " or the ".join(_FIRST_FIELD_BY_ORDER[order] for order in matching_orders)
            problem = f"dates such as {ambiguous_texts[0]} are ambiguous: the {first_fields} could be first"
        else:
            return matching_orders[0]
        choices = " or ".join(f'"{order}"' for order in matching_orders or _FIRST_FIELD_BY_ORDER)
        raise DateOrderError(f"{self.file}: {problem}. Set date_order = {choices} under [{self.section}] in city.toml.")


def _parse_date(text: str, order: str) -> date | None:
    """Return the date in `text`, or None if it is invalid or incomplete. `order` applies to ambiguous numeric dates."""
    try:
        if match := _YEAR_FIRST_DATE_PATTERN.fullmatch(text):
            return date(*map(int, match.groups()))
        if match := _AMBIGUOUS_DATE_PATTERN.fullmatch(text):
            parts = dict(zip(order, (match[1], match[3], match[4]), strict=True))
            year = datetime.strptime(parts["y"], "%y" if len(parts["y"]) == 2 else "%Y").year
            return date(year, int(parts["m"]), int(parts["d"]))
        if re.search(r"[A-Za-z]{3}", text) and not re.search(r"\b[A-Z]{1,3}[SDE]T\b|:", text):
            # dateutil fills missing fields from `default`, so a complete date parses the same with two defaults.
            first, second = (parser.parse(text, default=datetime(2000 + n, n, n), dayfirst=True) for n in (1, 3))
            return first.date() if first == second else None
    except (ValueError, OverflowError):
        pass
    return None
