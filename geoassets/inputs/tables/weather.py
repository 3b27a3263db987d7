"""Read the `weather` input."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.output import StepOutput
from geoassets.common.reason_codes import ReasonCode
from geoassets.config.inputs import WeatherSettings
from geoassets.inputs.exports.noaa import infer_noaa_units
from geoassets.inputs.formats.reader import read_rows
from geoassets.inputs.parsing.rows import FileRows, collect_rejects, require_valid_rows
from geoassets.inputs.parsing.times import convert_times
from geoassets.inputs.parsing.timezones import TimezoneResolver
from geoassets.inputs.parsing.units import TEMPERATURE_COLUMNS
from geoassets.inputs.parsing.values import convert_measurement, get_declared_conversion, parse_number
from geoassets.inputs.tables.files import (
    check_duplicate_stems,
    convert_dated_files,
    describe_unusable_files,
    find_cross_file_duplicates,
    group_files,
    read_files,
)
from geoassets.inputs.tables.layouts import WEATHER_LAYOUT
from geoassets.inputs.tables.unused_columns import add_unused_columns
from geoassets.schemas.sources import Weather

MEASUREMENT_COLUMNS = ("temperature_c", "precipitation_mm", "snowfall_cm", "cloud_cover_pct", "weather_code")
_SKY_PATTERNS = {
    "snowy": "snow|sleet|blizzard",
    "rainy": "rain|drizzle|shower|thunder|storm|hail",
    "foggy": "fog|mist|haz[ey]",
    "cloudy": "cloud|overcast",
    "sunny": "sun|clear|fair",
}
_WMO_CODES_BY_SKY = {  # World Meteorological Organization (WMO) code table 4677, as Open-Meteo uses it
    "sunny": [0, 1],
    "cloudy": [2, 3],
    "foggy": [45, 48],
    "rainy": [*range(51, 68), 80, 81, 82, 95, 96, 99],
    "snowy": [71, 73, 75, 77, 85, 86],
}
_MIN_RAINY_DAY_MM = 1.0
_MIN_RAINY_HOUR_MM = 0.1
_MIN_CLOUDY_COVER_PCT = 50
_VALID_RANGES = {
    **dict.fromkeys(TEMPERATURE_COLUMNS, (-90, 60)),
    "precipitation_mm": (0, 2000),
    "snowfall_cm": (0, 300),
    "cloud_cover_pct": (0, 100),
}
_MAX_PLAUSIBLE_CELSIUS = {"temperature_c": 50, "highest_c": 55, "lowest_c": 42}
_MAX_OUTLIER_FRACTION = 0.05


def read_weather(
    city_directory: Path, file_names: Iterable[str], settings: WeatherSettings, get_timezone: TimezoneResolver
) -> StepOutput:
    """Return the `weather` table from `file_names`, sorted by local time, with its rejected rows."""
    files, unread_file_rejects = read_files(
        "weather", file_names, lambda file_name: read_rows(city_directory, file_name, WEATHER_LAYOUT, settings)
    )
    convert_dated_files(files, lambda rows: _clean_weather(rows, get_timezone, is_only_file=len(files) == 1))
    require_valid_rows(files)
    notes = describe_unusable_files(files)
    for group in group_files(files, lambda rows: tuple(rows.header_names)):
        _set_time_resolution(group)
    check_duplicate_stems(files)
    for rows, is_duplicate in zip(
        files, find_cross_file_duplicates(files, "time", "is_hourly", *MEASUREMENT_COLUMNS, "sky"), strict=True
    ):
        rows.reject_rows(is_duplicate, ReasonCode.DUPLICATE, "repeats a row of another file")
    table = pl.concat([Weather.create_empty_frame(), *(classify_sky(rows.frame) for rows in files)])
    output = StepOutput(
        table.sort("time", maintain_order=True), collect_rejects(files, unread_file_rejects), notes=notes
    )
    return add_unused_columns(output, files, [] if table["sky"].count() else ["sky"])


def _clean_weather(rows: FileRows, get_timezone: TimezoneResolver, is_only_file: bool) -> None:
    convert_times(rows, ["date"], get_timezone)
    rows.reject_rows(pl.col("date").is_null(), ReasonCode.INVALID_TIME, "no date")
    rows.reject_rows(~pl.struct("date", "has_time").is_first_distinct(), ReasonCode.DUPLICATE, "repeated date")
    # Stations write T for a trace amount, and M or a number such as 9999 for a missing value.
    rows.set_columns(
        **{
            column: pl.when(~pl.col(column).str.contains(r"^(M|-?9{3,}([.,]\d+)?|-99([.,]\d+)?)$")).then(
                pl.col(column).replace("T", "0")
            )
            for column in _VALID_RANGES
        }
    )
    infer_noaa_units(rows)
    if rows.has_values("temperature_unit"):
        rows.set_columns(
            **{
                column: pl.col(column) + " " + pl.col("temperature_unit").fill_null("")
                for column in TEMPERATURE_COLUMNS
            }
        )
    # Fahrenheit is the only unit whose conversion to Celsius has a scale below 1.
    is_imperial = any(
        rows.has_values(column) and get_declared_conversion(rows, column)[0] < 1 for column in TEMPERATURE_COLUMNS
    )
    if is_imperial:
        for column in ("precipitation_mm", "snowfall_cm"):
            if column not in rows.units and rows.frame.select((parse_number(column) > 0).any()).item():
                hint = rows.format_unit_hint(column, "inch")
                raise UserError(f"{rows.file} uses Fahrenheit but declares no unit for {column}. {hint}")
    for column, (minimum, maximum) in _VALID_RANGES.items():
        convert_measurement(rows, column)
        if is_only_file or rows.frame.height > 1:  # One bad row among many files does not indicate a wrong unit.
            _check_unit_plausibility(rows, column)
        rows.drop_values(~pl.col(column).is_between(minimum, maximum), column, "is impossible")
    mean = (pl.col("highest_c") + pl.col("lowest_c")) / 2
    rows.set_columns(
        temperature_c=pl.coalesce("temperature_c", mean.round(6)), weather_code=parse_number("weather_code")
    )


def _set_time_resolution(files: Sequence[FileRows]) -> None:
    """Add `is_hourly` and `time` to `files`. With one observation per day they are daily, whatever its time of day."""
    timestamps = pl.concat(rows.frame["date"] for rows in files).unique()
    is_hourly = pl.col("has_time") & (timestamps.dt.date().n_unique() < len(timestamps))
    for rows in files:
        rows.set_columns(
            is_hourly=is_hourly, time=pl.when(is_hourly).then("date").otherwise(pl.col("date").dt.truncate("1d"))
        )


def _check_unit_plausibility(rows: FileRows, column: str) -> None:
    """Raise `UserError` if over `_MAX_OUTLIER_FRACTION` of `column` is out of range, which suggests a wrong unit."""
    is_outlier = ~pl.col(column).is_between(
        _VALID_RANGES[column][0], _MAX_PLAUSIBLE_CELSIUS.get(column, _VALID_RANGES[column][1])
    )
    outlier_count, outlier_fraction = rows.frame.select(is_outlier.sum().alias("outlier_count"), is_outlier.mean()).row(
        0
    )
    if outlier_count and outlier_fraction > _MAX_OUTLIER_FRACTION and (outlier_count > 1 or outlier_fraction >= 0.5):
        likely_unit = "Kelvin" if rows.frame.select(pl.col(column).min() > 200).item() else "Fahrenheit"
        unit, example = ("Celsius", likely_unit) if column.endswith("_c") else (column.rpartition("_")[2], "mm")
        rows.raise_if_any_row(
            is_outlier, column, f"is out of range for {column} in {unit}. {rows.format_unit_hint(column, example)}"
        )


def classify_sky(observations: pl.DataFrame) -> pl.DataFrame:
    """Return `observations` as a `weather` table with a classified `sky`.

    The class comes from the text description, else the WMO code, else the measurements. It is null if none applies.
    """
    description = pl.col("sky").str.to_lowercase()
    is_wet = pl.col("precipitation_mm") >= pl.when("is_hourly").then(_MIN_RAINY_HOUR_MM).otherwise(_MIN_RAINY_DAY_MM)
    is_frozen = pl.col("snowfall_cm").is_null() & (pl.col("temperature_c") <= 0)
    sky = pl.coalesce(
        *(pl.when(description.str.contains(pattern)).then(pl.lit(sky)) for sky, pattern in _SKY_PATTERNS.items()),
        *(
            pl.when(pl.col("weather_code").cast(pl.Int64).is_in(codes)).then(pl.lit(sky))
            for sky, codes in _WMO_CODES_BY_SKY.items()
        ),
        pl.when((pl.col("snowfall_cm") > 0) | (is_wet & is_frozen)).then(pl.lit("snowy")),
        pl.when(is_wet).then(pl.lit("rainy")),
        pl.when(pl.col("cloud_cover_pct") >= _MIN_CLOUDY_COVER_PCT).then(pl.lit("cloudy")),
        pl.when(pl.col("cloud_cover_pct") < _MIN_CLOUDY_COVER_PCT).then(pl.lit("sunny")),
    )
    return observations.with_columns(sky=sky).select(Weather.column_names())
