"""The public holidays of the region in which a city lies."""

from collections.abc import Container
from datetime import date
from functools import lru_cache
from importlib.resources import files

import countrystatecity_countries as gazetteer
import holidays
import numpy as np
import pycountry
from tzfpy import get_tz

from geoassets.common.geo import compute_distance_km


@lru_cache
def find_region_code(lat: float, lon: float) -> str | None:
    """Return the ISO 3166 code of the nearest town's region, among the countries in the position's time zone."""
    zone_tables = (files("tzdata.zoneinfo").joinpath(name).read_text("utf-8") for name in ("zone.tab", "zone1970.tab"))
    zone_rows = [line.split("\t") for table in zone_tables for line in table.splitlines() if not line.startswith("#")]
    zone = get_tz(lon, lat)
    country_codes = list(dict.fromkeys(code for row in zone_rows if row[2] == zone for code in row[0].split(",")))
    towns = [town for country in country_codes for town in gazetteer.get_cities_of_country(country) if town.latitude]
    if not towns or not gazetteer.get_cities_of_country(country_codes[0]):
        return next(iter(country_codes), None)
    positions = np.array([(town.latitude, town.longitude) for town in towns], dtype=np.float64)
    nearest_town = towns[compute_distance_km(lat, lon, *positions.T).argmin()]
    return f"{nearest_town.country_code}-{nearest_town.state_code}"


@lru_cache
def get_public_holidays(region: str | None) -> Container[date]:
    """Return the holidays of `region`, or of its nearest parent region with any, such as England for Westminster."""
    country = (region or "").partition("-")[0]
    subdivisions = holidays.list_supported_countries().get(country)
    if subdivisions is None:
        return ()
    while region and region[3:] not in subdivisions:
        region = getattr(pycountry.subdivisions.get(code=region), "parent_code", None)
    # Assumption Day is a holiday in Munich and in most other towns of Bavaria.
    categories = ("public", "catholic") if region == "DE-BY" else None
    return holidays.country_holidays(country, region and region[3:], categories=categories)
