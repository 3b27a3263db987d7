"""The functions that build slow responses in worker processes."""

import signal
from typing import Any

import polars as pl
from pydantic import TypeAdapter

from geoassets.api import City
from geoassets.common.credit import list_place_credits, merge_credits
from geoassets.common.errors import UserError
from geoassets.itineraries.plans.export import serialize_itineraries
from geoassets.options.plan import MAX_HTTP_SEARCH_SECONDS, PlanOptions
from geoassets.privacy.counts import count_users_per_group
from geoassets.privacy.places import IS_WITHHELD
from geoassets.server.response_models import Itinerary, PlaceRow, ResponseBody
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.published import PublishedCity, read_published_with_retry
from geoassets.storage.store import CityStore

_PLANNING_TIMEOUT_SECONDS = 120
"""The timeout of planning, including just-in-time compilation. The search also has a `time_limit`."""
_ITINERARIES_ADAPTER = TypeAdapter(list[Itinerary])
_city_cache: dict[str, tuple[str, City]] = {}
"""This worker process's `(publication_hash, City)` by city name."""


def build_plans_body(
    data_directory: DataDirectory, city: str, publication_hash: str, options: dict[str, Any], file_format: str
) -> bytes:
    """Return the itineraries for the plan `options`, encoded in `file_format`.

    The worker caches `city`, and reloads it when `publication_hash` changes.
    """
    if city not in _city_cache or _city_cache[city][0] != publication_hash:
        _city_cache[city] = publication_hash, City(CityStore(data_directory, city), is_public=True).load()
    options = {"k": PlanOptions.k} | options
    plan_options = PlanOptions(**options)
    # Without `days`, the default method bounds its own search, and a `time_limit` would make it search for longer.
    if (plan_options.days or plan_options.method != "default") and plan_options.time_limit is None:
        options["time_limit"] = MAX_HTTP_SEARCH_SECONDS
    signal.signal(signal.SIGALRM, _raise_timeout)
    signal.alarm(_PLANNING_TIMEOUT_SECONDS)
    try:
        itineraries = _city_cache[city][1].plans(**options)
        if file_format != "json":
            return serialize_itineraries(itineraries, file_format).encode()
        return _ITINERARIES_ADAPTER.dump_json(
            [Itinerary(**itinerary.to_dict(), ways=itinerary.ways) for itinerary in itineraries]
        )
    finally:
        signal.alarm(0)


def _raise_timeout(*_: object) -> None:
    raise UserError(
        f"Planning timed out after {_PLANNING_TIMEOUT_SECONDS} seconds. "
        "Request a smaller plan, or use the default method."
    )


def build_page_body(data_directory: DataDirectory, city: str, city_names: list[str]) -> ResponseBody:
    """Return the HTML planning page of `city`, with a city selector that lists `city_names`."""
    from geoassets.report.page import render_page

    html = read_published_with_retry(
        PublishedCity(CityStore(data_directory, city)), lambda published: render_page(published, city_names)
    )
    return ResponseBody(html.encode())


def build_places_body(data_directory: DataDirectory, city: str) -> ResponseBody:
    """Return the public places of `city` as JSON, most visited first, with their attribution."""
    rows = read_published_with_retry(PublishedCity(CityStore(data_directory, city)), _list_public_places)
    return ResponseBody(rows.write_json().encode(), merge_credits(rows["credit"].unique()))


def _list_public_places(city: PublishedCity) -> pl.DataFrame:
    existing_places, new_places = (
        city.read_table("pois").with_columns(is_new=False),
        city.read_table("new_pois").with_columns(is_new=True),
    )
    places = pl.concat([existing_places, new_places], how="diagonal").remove(IS_WITHHELD)
    user_counts = count_users_per_group(city.scan_table("visits").select("poi_id", "user_id").collect(), "poi_id")
    return (
        places.with_columns(list_place_credits(places))
        .join(user_counts, on="poi_id", how="left", maintain_order="left")
        .sort("people", descending=True, nulls_last=True, maintain_order=True)
        .select(*PlaceRow.model_fields)
    )
