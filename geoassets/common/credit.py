"""Attribution notices that external sources require wherever their data is displayed."""

from collections.abc import Iterable

import polars as pl

OSM_CREDIT = "© OpenStreetMap contributors"
OSM_LICENCE_URL = "https://www.openstreetmap.org/copyright"
OPEN_METEO_CREDIT = "Weather data by Open-Meteo.com", "https://open-meteo.com/"
"""The attribution text and the URL that it links to."""
NOMINATIM_CREDIT = f"Positions by Nominatim, {OSM_CREDIT}"
FLICKR_NOTICE = "This product uses the Flickr API but is not endorsed or certified by SmugMug, Inc."
FLICKR_TERMS_URL = "https://www.flickr.com/help/terms/api"


def list_place_credits(places: pl.DataFrame) -> pl.Series:
    """Return the required attribution, or null, for each row of `places`, a `pois` or `new_pois` table."""
    is_from_osm = pl.col("osm_id").is_not_null() if "osm_id" in places else pl.lit(False)
    is_geocoded = pl.col("geocoder") == "nominatim"
    credit = pl.when(is_geocoded).then(pl.lit(NOMINATIM_CREDIT)).when(is_from_osm).then(pl.lit(OSM_CREDIT))
    return places.select(credit=credit).to_series()


def merge_credits(credits: Iterable[str | None]) -> str | None:
    """Return one attribution that covers all `credits`, or None. `NOMINATIM_CREDIT` includes `OSM_CREDIT`."""
    return max(filter(None, set(credits)), key=len, default=None)


def get_place_credit(*place_tables: pl.DataFrame) -> str | None:
    """Return one attribution for all rows of `place_tables`, or None if none is required."""
    return merge_credits(credit for places in place_tables for credit in list_place_credits(places).unique())
