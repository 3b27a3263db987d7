"""Select the ferries that carry pedestrians, and derive their speeds from their ways and route relations."""

import json
import re
from collections import defaultdict

import numpy as np
import polars as pl
import shapely

from geoassets.common.geo import compute_distance_km
from geoassets.maps.tags import decode_shapes
from geoassets.streets.access import Access, get_ferry_access

_DEFAULT_MINUTES_PER_KM = 60 / 20
_NUMBER = r"\d+(?:[.,]\d+)?"
_DURATION_PATTERNS = (
    r"(?:(?P<days>\d+):(?=\d+:\d+:))?(?P<hours>\d+):(?P<minutes>\d+)(?::(?P<seconds>\d+))?",
    r"PT(?P<hours>\d\d):?(?P<minutes>\d\d):?(?P<seconds>\d\d)",
    rf"P(?:(?P<weeks>{_NUMBER})W)?(?:(?P<days>{_NUMBER})D)?"
    rf"(?:T(?:(?P<hours>{_NUMBER})H)?(?:(?P<minutes>{_NUMBER})M)?(?:(?P<seconds>{_NUMBER})S)?)?",
    rf"(?:(?P<hours>{_NUMBER}) *(?:h|hrs?|hours?) *)?(?:(?P<minutes>{_NUMBER}) *(?:m|mins?|minutes?)?)?",
)
"""The forms hh:mm[:ss], ISO 8601's alternative and usual forms, and plain minutes or a number with its unit."""
_MINUTES_BY_UNIT = {"weeks": 7 * 1440, "days": 1440, "hours": 60, "minutes": 1, "seconds": 1 / 60}
_FERRY_SCHEMA = pl.Schema(
    {"osm_id": pl.String(), "is_private": pl.Boolean(), "minutes_per_km": pl.Float64(), "route_ids": pl.List(pl.String)}
)


def parse_duration_minutes(text: str) -> float | None:
    """Return the minutes in the `duration` tag `text`, or None if it is invalid or zero. Of a list, use the first."""
    for pattern in _DURATION_PATTERNS:
        if match := re.fullmatch(pattern, text.partition(";")[0].strip(), re.IGNORECASE):
            numbers = match.groupdict("0").items()
            return sum(float(number.replace(",", ".")) * _MINUTES_BY_UNIT[unit] for unit, number in numbers) or None
    return None


def select_ferries(objects: pl.DataFrame) -> pl.DataFrame:
    """Return the ways of the usable ferries among `objects`, with `geometry` and the columns of `_FERRY_SCHEMA`.

    A way takes the tags that it lacks from its route relations, and is usable if any of those routes is.
    """
    routes = objects.drop_nulls("way_ids")
    ways = objects.filter(
        pl.col("osm_id").str.starts_with("way"),
        pl.col("osm_tags").str.contains('"route":"ferry"', literal=True)
        | (
            pl.col("osm_id").is_in(routes["way_ids"].explode().implode())
            & ~pl.col("osm_tags").str.contains('"(?:highway|man_made|public_transport|amenity|[a-z]+:route)":')
        ),
    )
    both = pl.concat([ways, routes])
    tags_by_id = {osm_id: json.loads(text) for osm_id, text in both.select("osm_id", "osm_tags").iter_rows()}
    km_by_id = dict(zip(both["osm_id"], map(_measure_km, decode_shapes(both)), strict=True))
    # The duration of a way or a route that the extract cuts off is for an unknown length.
    minutes_by_id = {
        osm_id: minutes
        for osm_id in both.filter(pl.col("cut_ends").is_null())["osm_id"]
        if km_by_id[osm_id] and (minutes := parse_duration_minutes(tags_by_id[osm_id].get("duration", "")))
    }
    pace_by_id = {osm_id: minutes / km_by_id[osm_id] for osm_id, minutes in minutes_by_id.items()}
    route_ids_by_way_id = defaultdict(list)
    for route_id, way_ids in routes.select("osm_id", "way_ids").iter_rows():
        for way_id in dict.fromkeys(way_ids):
            route_ids_by_way_id[way_id].append(route_id)
        timed_ids = [way_id for way_id in way_ids if way_id in minutes_by_id]
        remaining_minutes = minutes_by_id.get(route_id, 0) - sum(minutes_by_id[way_id] for way_id in timed_ids)
        remaining_km = km_by_id[route_id] - sum(km_by_id[way_id] for way_id in timed_ids)
        if remaining_minutes > 0 and remaining_km > 1e-6:
            pace_by_id[route_id] = remaining_minutes / remaining_km
    rows = []
    for way_id in ways["osm_id"]:
        access_by_id = {
            source_id: get_ferry_access(tags_by_id[source_id] | tags_by_id[way_id])
            for source_id in route_ids_by_way_id[way_id] or [way_id]
        }
        if (access := min(access_by_id.values())) != Access.FORBIDDEN:
            source_ids = [source_id for source_id in access_by_id if access_by_id[source_id] == access]
            paces = [pace_by_id[source_id] for source_id in source_ids if source_id in pace_by_id]
            pace = pace_by_id.get(way_id, min(paces, default=_DEFAULT_MINUTES_PER_KM))
            rows.append((way_id, access != Access.PUBLIC, pace, source_ids))
    ferries = pl.DataFrame(rows, _FERRY_SCHEMA, orient="row")
    return ferries.join(ways.select("osm_id", "geometry"), on="osm_id", maintain_order="left")


def _measure_km(shape: shapely.Geometry) -> float:
    points, part_indices = shapely.get_coordinates(shapely.get_parts(shape), return_index=True)
    segment_km = compute_distance_km(*points[:-1, ::-1].T, *points[1:, ::-1].T)
    return float(segment_km[np.diff(part_indices) == 0].sum())
