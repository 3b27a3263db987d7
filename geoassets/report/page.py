"""Render the page: one HTML file that embeds its data, pictures and the MapLibre library."""

import json
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import polars as pl

from geoassets.catalog.city_calendar import CityCalendar
from geoassets.charts.flow_statistics import FlowStatistics
from geoassets.charts.scores import METRIC_DESCRIPTION_BY_TASK, rank_methods
from geoassets.charts.visit_statistics import VisitStatistics
from geoassets.common.control_characters import escape_json_controls, sanitise_label
from geoassets.common.credit import (
    FLICKR_NOTICE,
    FLICKR_TERMS_URL,
    OPEN_METEO_CREDIT,
    OSM_CREDIT,
    OSM_LICENCE_URL,
    get_place_credit,
    merge_credits,
)
from geoassets.common.flickr import USER_ID_PATTERN
from geoassets.config.inputs import WeatherSettings
from geoassets.config.load import load_settings
from geoassets.config.maps import TileSettings
from geoassets.config.pictures import LicenceSettings
from geoassets.privacy.counts import MIN_USER_COUNT, count_users_per_group
from geoassets.privacy.places import IS_WITHHELD
from geoassets.privacy.settings import is_tile_url_withheld
from geoassets.report.base_map import COASTLINE_CREDIT, build_city_features, build_region_features
from geoassets.report.cards import build_place_cards
from geoassets.report.findings import list_findings
from geoassets.report.omissions import list_omission_notes
from geoassets.storage.published import PublishedCity
from geoassets.streets.travel import TravelModel

_MAX_DENSITY_CELLS = 6000
_MAX_MAP_FLOWS = 400


def render_page(city: PublishedCity, served_cities: Sequence[str] = ()) -> str:
    """Return the HTML of the report or, given `served_cities`, of the server's planning page."""
    loader = jinja2.PackageLoader("geoassets.report", "web")
    environment = jinja2.Environment(loader=loader, autoescape=True, finalize=_sanitise_template_value)
    environment.policies |= {"json.dumps_function": _format_page_json, "json.dumps_kwargs": {}}
    maplibre_sources = {
        extension: Path(str(distribution("maplibre").locate_file(f"maplibre/srcjs/maplibre-gl.{extension}"))).read_text(
            "utf-8"
        )
        for extension in ("js", "css")
    }
    page_data = build_page_data(city)
    if served_cities:  # The page is cached, so its script computes the city's date from the time zone.
        page_data["timezone"] = CityCalendar(
            city.read_table("pois"), city.read_table("cities")["timezone"].item()
        ).timezone
    return environment.get_template("page.html").render(
        page_data, page_data=page_data, maplibre=maplibre_sources, cities=served_cities
    )


def _sanitise_template_value(value: object) -> object:
    """Return `value` without the code points that HTML forbids, if it is text. Markup has the method `__html__`."""
    return sanitise_label(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def _format_page_json(value: object) -> str:
    """Return `value` as JSON that is valid in HTML. It is lossless, since the planning page sends ids back."""
    return escape_json_controls(json.dumps(value, separators=(",", ":"), ensure_ascii=False))


def build_page_data(city: PublishedCity) -> dict[str, Any]:
    """Return the template context of the page. Each count in it covers at least `MIN_USER_COUNT` users."""
    visit_statistics = VisitStatistics(city.scan_table)
    settings = load_settings(city.store.input_directory)
    flow_statistics = FlowStatistics(visit_statistics)
    months = visit_statistics.monthly_user_counts
    scores_by_task = rank_methods(city.scan_table)
    located_places = visit_statistics.places.drop_nulls("lat").remove(is_stray=True)
    city_features = build_city_features(city.read_table("map_layers"), located_places)
    region_features = build_region_features(located_places)
    name = city.read_table("cities")["name"].item()
    place_credit = get_place_credit(visit_statistics.places, city.read_table("new_pois").remove(IS_WITHHELD))
    osm_credit = merge_credits([place_credit, OSM_CREDIT if city_features else None])
    is_required_by_credit = {(osm_credit, OSM_LICENCE_URL): osm_credit, COASTLINE_CREDIT: region_features}
    return {
        "city": city.store.city,
        "name": name.replace("-", " ").replace("_", " ").title() if name == city.store.city.lower() else name,
        "period": " to ".join(dict.fromkeys(f"{months['month'][index]:%B %Y}" for index in (0, -1) if months.height)),
        "totals": visit_statistics.total_user_counts | _count_totals(city, visit_statistics),
        "findings": list_findings(visit_statistics, flow_statistics),
        "places": build_place_cards(city, visit_statistics, flow_statistics, settings[LicenceSettings]),
        "flow_basis": flow_statistics.flow_basis,
        "flows": flow_statistics.get_top_flows(_MAX_MAP_FLOWS).rows(),
        "routes": flow_statistics.build_routes(
            TravelModel(city.read_table("travel_times"), city.read_output("streets").arrays)
        ),
        "density": _compute_density(_scan_public_photos(city), located_places),
        "months": months.with_columns(pl.col("month").dt.strftime("%Y-%m")).rows(),
        "busy": {name: table.rows() for name, table in visit_statistics.count_users_by_time_slot().items()},
        "scores": {
            task: {"measure": METRIC_DESCRIPTION_BY_TASK[task], "methods": table.to_dicts()}
            for task, table in scores_by_task.items()
        },
        "omissions": list_omission_notes(city, visit_statistics, bool(scores_by_task)),
        "base_map": region_features + city_features,
        "tiles": (
            TileSettings() if is_tile_url_withheld(settings[TileSettings]) else settings[TileSettings]
        ).to_page_config(),
        "map_credits": [credit for credit, is_required in is_required_by_credit.items() if is_required],
        "more_credits": _list_service_credits(city, settings[WeatherSettings]),
    }


def _list_service_credits(city: PublishedCity, weather: WeatherSettings) -> list[tuple[str, str]]:
    """Return the text and link of each notice that is required in addition to the map's credits."""
    credits = [OPEN_METEO_CREDIT] if weather.source == "open-meteo" else []
    if (
        city.scan_table("photos")
        .select(pl.col("user_id").unique().str.contains(USER_ID_PATTERN).any())
        .collect()
        .item()
    ):
        credits.append((FLICKR_NOTICE.removesuffix("."), FLICKR_TERMS_URL))
    return credits


def _count_totals(city: PublishedCity, visit_statistics: VisitStatistics) -> dict[str, int]:
    counts = {"places": visit_statistics.places.height}
    for name in ("visits", "photos"):
        user_count, row_count = city.scan_table(name).select(pl.col("user_id").n_unique(), pl.len()).collect().row(0)
        counts[name] = row_count if user_count >= MIN_USER_COUNT else 0
    return {name: count for name, count in counts.items() if count}


def _scan_public_photos(city: PublishedCity) -> pl.LazyFrame:
    """Return the photos that are not at a withheld place, so that the density layer does not reveal such places."""
    withheld_photos = city.scan_table("photo_pois").join(
        city.scan_table("pois").filter(IS_WITHHELD), on="poi_id", how="semi"
    )
    photos = city.scan_table("photos").with_columns(photo_index=pl.int_range(pl.len(), dtype=pl.Int32))
    return photos.join(withheld_photos, on="photo_index", how="anti")


def _compute_density(photos: pl.LazyFrame, places: pl.DataFrame) -> dict[str, Any]:
    """Return `cells` as `(lon, lat, user_count)`, and their width in `degrees`: about 30 m, more in a large area."""
    if places.is_empty():
        return {"cells": [], "degrees": 0}
    lat = places["lat"].to_numpy()
    cell_height_degrees = max(0.00027, float(np.ptp(np.quantile(lat, [0.1, 0.9]))) / 300)
    cell_size_degrees = {
        "lon": cell_height_degrees / max(float(np.cos(np.radians(lat.mean()))), 0.05),
        "lat": cell_height_degrees,
    }
    cell_centres = (((pl.col(name) / size).round() * size).round(5) for name, size in cell_size_degrees.items())
    counts = count_users_per_group(photos.select("user_id", "lat", "lon").collect(), *cell_centres)
    return {
        "cells": counts.sort("people", maintain_order=True).tail(_MAX_DENSITY_CELLS).rows(),
        "degrees": cell_size_degrees["lon"],
    }
