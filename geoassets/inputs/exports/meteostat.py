"""Describe Meteostat's bulk files, and the tables that its website, API and Python library export.

Its `snow` is a depth in most of them, so it is not read as snowfall.
"""

from collections.abc import Mapping

import polars as pl

from geoassets.inputs.exports.export_format import NUMBER_PATTERN, ExportFormat
from geoassets.inputs.parsing.values import parse_number

_CONDITION_CODES_BY_SKY = {
    "sunny": [1, 2],
    "cloudy": [3, 4],
    "foggy": [5, 6],
    "rainy": [*range(7, 12), 17, 18, *range(23, 28)],
    "snowy": [*range(12, 17), *range(19, 23)],
}
"""Meteostat's own codes, which are not the World Meteorological Organization's."""
_HOURLY_FIELDS = "date hour temp dwpt rhum prcp snow wdir wspd wpgt pres tsun coco".split()
_DAILY_FIELDS = "date tavg tmin tmax prcp snow wdir wspd wpgt pres tsun".split()
_DATE_PATTERN = r"\d{4}-\d\d-\d\d"
_DAILY_SETTINGS = {"columns": {"cloud_cover_pct": "cldc"}, "units": {"cloud_cover_pct": "oktas"}}
_HOURLY_SETTINGS = {
    "columns": {"cloud_cover_pct": "cldc", "sky": "coco"},
    "units": {"cloud_cover_pct": "oktas", "date": "UTC"},
}


def _convert_condition_code(cells: Mapping[str, pl.Expr]) -> pl.Expr:
    sky_by_code = {code: sky for sky, codes in _CONDITION_CODES_BY_SKY.items() for code in codes}
    code = parse_number(cells["coco"]).cast(pl.Int64, strict=False)
    return code.replace_strict(sky_by_code, default=None, return_dtype=pl.String)


_CONVERTERS = {"sky": _convert_condition_code}

METEOSTAT_FORMATS = {
    "Meteostat's hours": ExportFormat("weather", _HOURLY_SETTINGS, "temp coco|dwpt", converters=_CONVERTERS),
    "Meteostat's hours, with sources": ExportFormat("weather", _HOURLY_SETTINGS, "hour tempsource"),
    "Meteostat's days": ExportFormat("weather", _DAILY_SETTINGS, "tmin tmax wspd|tminsource pres|tminsource"),
    "Meteostat's hours, without a header": ExportFormat(
        "weather",
        _HOURLY_SETTINGS | {"header": _HOURLY_FIELDS},
        pattern=rf"{_DATE_PATTERN}\t\d\d?(\t{NUMBER_PATTERN}){{11}}",
        converters=_CONVERTERS,
    ),
    "Meteostat's days, without a header": ExportFormat(
        "weather", {"header": _DAILY_FIELDS}, pattern=rf"{_DATE_PATTERN}(\t{NUMBER_PATTERN}){{10}}"
    ),
}
