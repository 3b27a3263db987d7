"""Parse the units that headers and the title lines above them declare, and look up their conversions."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

UnitConversions = Mapping[str, tuple[float, float]]
"""The `(scale, shift)` of each unit name: a value converts to `value * scale + shift`."""


def _build_unit_conversions(**conversions: float | tuple[float, float]) -> UnitConversions:
    """Return conversions by unit name. A keyword joins synonyms with `_`; its value is a scale or `(scale, shift)`."""
    return {
        name: conversion if isinstance(conversion, tuple) else (conversion, 0)
        for names, conversion in conversions.items()
        for name in names.split("_")
    }


def _build_length_conversions(target_unit_mm: float) -> UnitConversions:
    """Return the length units, scaled to a target unit that is `target_unit_mm` millimetres long."""
    units_in_mm = _build_unit_conversions(
        mm_millimetres_millimeters=1, cm_centimetres_centimeters=10, m_metres_meters=1000, in_inch_inches=25.4
    )
    return {name: (length_mm / target_unit_mm, 0) for name, (length_mm, _) in units_in_mm.items()}


_TEMPERATURE_UNITS = _build_unit_conversions(
    c_celsius_centigrade_degc=1, f_fahrenheit_degf=(5 / 9, -160 / 9), k_kelvin=(1, -273.15)
)
_DURATION_UNITS = _build_unit_conversions(
    m_min_mins_minute_minutes=1, h_hr_hrs_hour_hours=60, s_sec_secs_second_seconds=1 / 60, day_days=1440
)
_DISTANCE_UNITS = _build_unit_conversions(m_metres_meters=1, ft_feet=0.3048, km_kilometres_kilometers=1000)
_ANGLE_UNITS = _build_unit_conversions(rad_radians=57.29577951308232, e7=1e-7, e6=1e-6)
TEMPERATURE_COLUMNS = ("temperature_c", "highest_c", "lowest_c")
UNITS_BY_COLUMN: dict[str, UnitConversions] = {
    **dict.fromkeys(TEMPERATURE_COLUMNS, _TEMPERATURE_UNITS),
    "precipitation_mm": _build_length_conversions(1),
    "snowfall_cm": _build_length_conversions(10),
    "cloud_cover_pct": _build_unit_conversions(pct_percent=1, okta_oktas_octas=12.5, tenths=10, fraction=100),
    **dict.fromkeys(("stay_minutes", "travel_time"), _DURATION_UNITS),
    "lat": {**_ANGLE_UNITS, **_build_unit_conversions(n_north=1, s_south=-1)},
    "lon": {**_ANGLE_UNITS, **_build_unit_conversions(e_east=1, w_west=-1)},
    "uncertainty_m": _DISTANCE_UNITS,
    "accuracy": {**_DISTANCE_UNITS, **_build_unit_conversions(level_flickr=0)},
}
"""The accepted units of each column. `accuracy` has scale 0 for Flickr's levels, which are no length."""
ZONE_ABBREVIATIONS = "est edt cst cdt mst mdt pst pdt cet cest eet eest bst jst kst ist hkt msk aest aedt".split()
ZONE_ABBREVIATION_ALTERNATIVES = "|".join(ZONE_ABBREVIATIONS).upper()
_TIME_UNIT_WORDS = ("utc", "gmt", "local", "unix", "epoch", "ms", "millis", *ZONE_ABBREVIATIONS)
TIME_COLUMNS = ("taken_at", "arrived_at", "left_at", "date", "time_of_day")
IGNORED_UNIT_WORDS = set(
    "in of or per the optional required approx about estimated typical mean avg average total sum max min daily "
    "hourly day hour h deg degree degrees decimal dec dd dms wgs wgs84 84 epsg 4326 2m 2 m air hh mm ss "
    "start end p50".split()
)
"""Words that are ignored in a unit declaration."""
_TITLE_UNIT_PATTERNS = {
    TEMPERATURE_COLUMNS: r"° ?[CF]\b|\b(?:celsius|fahrenheit|in kelvin)\b",
    ("precipitation_mm", "snowfall_cm"): r"\binches\b",
    # Require a word such as "times" first, because a zone alone may refer to the time of the export.
    TIME_COLUMNS: r"\b(?:times|timestamps|dates|zone|timezone)\b[^\d\n]{0,20}?"
    r"\b((?:utc|gmt)\b(?: ?[+-][\d:]+)?|(?:africa|america|asia|australia|europe|pacific)/[\w/]+|local\b|"
    rf"(?-i:{ZONE_ABBREVIATION_ALTERNATIVES})\b)",
}


def extract_unit_words(text: str) -> list[str]:
    """Return the case-folded alphanumeric words of `text`, with `%` as `pct`."""
    return re.findall(
        r"[^\W_]+", unicodedata.normalize("NFKC", text.replace("º", "°")).casefold().replace("%", " pct ")
    )


def _get_unit_names(column: str) -> Collection[str]:
    return _TIME_UNIT_WORDS if column in TIME_COLUMNS else UNITS_BY_COLUMN.get(column, ())


def expand_aliases(column: str, aliases: Sequence[str]) -> dict[str, str]:
    """Return a map to each alias from its combinations with the units of `column`, such as `tempf` to `temp`."""
    templates = ["{0}{1}", "{0}in{1}"]
    if column in TIME_COLUMNS:
        templates.append("{1}{0}")
    return {
        template.format(alias, unit): alias
        for alias in aliases
        for unit in _get_unit_names(column)
        for template in templates
        if len(alias) > 1
    }


def parse_header_unit(column: str, header: str) -> str:
    """Return the unit declaration in `header`: a trailing unit or leading time zone, and any text in brackets."""
    if not (unit_names := _get_unit_names(column)):
        return ""
    words = extract_unit_words(re.sub(r"(?<=[a-z])(?=[A-Z])|[(\[].*", " ", header))
    affix_words = words[-1:]
    if column in TIME_COLUMNS:
        affix_words += words[:1]
    unit_words = [word for word in affix_words if word in unit_names]
    affix_match = re.fullmatch(
        r"(utc)\w+|\w+(utc)|(?:temp|temperature)([cf])|(?:precip|precipitation|rain)(in|mm)", "".join(words)
    )
    # EXIF's GPS times are UTC.
    if column in TIME_COLUMNS and (zone_match := re.search(r"(?i)(utc|gmt)\s*[+-][\d:]+$|^gps", header)):
        return zone_match[0] if zone_match[1] else "UTC"
    if unit_words:
        unit = unit_words[0]
    elif affix_match:
        unit = next(filter(None, affix_match.groups()))
    else:
        unit = ""
    return " ".join([unit, *re.findall(r"[(\[]([^)\]]*)", header)]).strip()


def parse_title_units(rows: Sequence[Sequence[str]]) -> dict[str, str]:
    """Return the unit declarations in the `rows` above a header, by column. Conflicting units are all included."""
    text = unicodedata.normalize("NFKC", "\n".join(map(" ".join, rows)))
    text = re.sub(r"(?i)\bunits\W+imperial|\bimperial units", "°F inches", text)
    return {
        column: " ".join(dict.fromkeys(matches))
        for columns, pattern in _TITLE_UNIT_PATTERNS.items()
        if (matches := re.findall(pattern, text, re.IGNORECASE))
        for column in columns
    }


def find_conversion(column: str, declaration: str) -> tuple[float, float] | None:
    """Return the `(scale, shift)` from the unit in `declaration` to that of `column`, or None if it is unknown."""
    unit_text, is_tenths = re.subn(r"(?i)^\s*(0[.,]1|tenths of)\b", "", declaration)
    units = UNITS_BY_COLUMN[column]
    words = extract_unit_words(unit_text)
    # "in" means inches only if there is no other unit, unlike in "in mm". The "h" of "mm/h" is ignored.
    unit_names = [word for word in words if word in units and word != "in"] or [word for word in words if word in units]
    if set(words) - {*unit_names} - IGNORED_UNIT_WORDS or len({units[name] for name in unit_names}) > 1:
        return None
    scale, shift = units[unit_names[0]] if unit_names else (1, 0)
    return scale / 10**is_tenths, shift
