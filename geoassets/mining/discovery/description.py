"""Compute the centre, outline and name of each discovered place."""

from collections.abc import Mapping
from typing import Any

import polars as pl
import shapely

from geoassets.common.encoding import find_string_indices
from geoassets.common.geo import LocalProjection
from geoassets.maps.kinds import infer_kind
from geoassets.mining.discovery.naming import assign_unique_names, derive_tag_names
from geoassets.mining.discovery.place_tags import PlaceTags
from geoassets.mining.discovery.sight_matching import Sight, SightIndex
from geoassets.privacy.counts import MIN_USER_COUNT
from geoassets.schemas.mining import UnlistedPlaces

_OUTLINE_MARGIN_DEGREES = 0.0001


def build_discovered_places(photos: pl.LazyFrame, poi_ids: pl.Series, sights: pl.DataFrame) -> pl.DataFrame:
    """Return a row per place, most visited first. `poi_ids` has each photo's place id, or null."""
    if not poi_ids.count():
        return UnlistedPlaces.create_empty_frame()
    distinct_poi_ids = poi_ids.drop_nulls().unique().sort()
    labels = find_string_indices(poi_ids, distinct_poi_ids)
    table = photos.select("user_id", "lat", "lon").collect()
    clustered_photos = table.with_columns(place=labels).filter(pl.col("place") >= 0)
    places = _summarise_clusters(clustered_photos).sort("users", "place", descending=[True, False])
    ranked_places = places["place"].to_list()
    tags = PlaceTags.from_photos(photos, labels)
    lat, lon = table["lat"].to_numpy(), table["lon"].to_numpy()
    projection = LocalProjection.from_positions(lat, lon)
    sight_index = SightIndex.from_table(sights, projection)
    candidate_sight_by_place = sight_index.match_discovered_places(clustered_photos, tags) if sight_index else {}
    # If several places match one object, only the most visited keeps the match.
    place_by_osm_id = {
        candidate_sight_by_place[place]["osm_id"]: place
        for place in reversed(ranked_places)
        if place in candidate_sight_by_place
    }
    sight_by_place = {place: candidate_sight_by_place[place] for place in place_by_osm_id.values()}
    tag_candidates = derive_tag_names(tags, projection.project_positions(lat, lon))
    unmatched_tag_candidates = {
        place: candidates for place, candidates in tag_candidates.items() if place not in sight_by_place
    }
    names = assign_unique_names(unmatched_tag_candidates, [sight["name"] for sight in sight_by_place.values()])

    def build_row(place: int) -> tuple[object, ...]:
        sight = sight_by_place.get(place, {})
        name = sight.get("name") or names.get(place)
        place_tags = tag_candidates[place].tags if place in tag_candidates else []
        display_name = name or f"Place {distinct_poi_ids[place].rpartition('-')[2]}"
        return (
            distinct_poi_ids[place],
            display_name,
            sight.get("kind") or infer_kind(name),
            place_tags,
            sight.get("opening_hours"),
            sight.get("osm_id"),
        )

    schema = (
        UnlistedPlaces.create_empty_frame()
        .select("poi_id", "name", "category", "tags", "opening_hours", "osm_id")
        .schema
    )
    places = _move_to_sights(places, sight_by_place)
    return places.drop("place").hstack(pl.DataFrame(list(map(build_row, ranked_places)), schema, orient="row"))


def _move_to_sights(places: pl.DataFrame, sight_by_place: Mapping[int, Sight]) -> pl.DataFrame:
    """Give each matched place of under `MIN_USER_COUNT` users the position and outline of its sight.

    A match with a sight makes the place public, but the place's photos may be of a home next to the sight.
    """
    rows = []
    for place in places.filter(pl.col("users") < MIN_USER_COUNT, pl.col("place").is_in(list(sight_by_place)))["place"]:
        shape = shapely.from_wkt(sight_by_place[place]["shape"])
        point = shape.representative_point()
        rows.append((place, round(point.y, 6), round(point.x, 6), _build_outlines(shape)))
    schema = places.select("place", "lat", "lon", "outline").schema
    return places.update(pl.DataFrame(rows, schema, orient="row"), on="place")


def _build_outlines(shapes: Any) -> Any:
    """Return the WKT of the convex hull of each of `shapes`, with a margin."""
    hulls = shapely.convex_hull(shapes)
    return shapely.to_wkt(shapely.buffer(hulls, _OUTLINE_MARGIN_DEGREES, quad_segs=2), rounding_precision=6)


def _summarise_clusters(clustered_photos: pl.DataFrame) -> pl.DataFrame:
    """Return each place's centre, outline, user count and photo count."""
    wrap_count = ((pl.col("lon") - pl.col("lon").first().over("place")) / 360).round()
    # Unwrap longitudes, so that a place on the antimeridian stays contiguous.
    clustered_photos = clustered_photos.sort("place", maintain_order=True).with_columns(
        pl.col("lon") - 360 * wrap_count
    )
    # Users have equal weight in the centre, regardless of their photo counts.
    user_positions = clustered_photos.group_by("place", "user_id", maintain_order=True).agg(
        pl.col("lat", "lon").mean(), photos=pl.len()
    )
    places = user_positions.group_by("place", maintain_order=True).agg(
        pl.col("lat").mean().round(6),
        ((pl.col("lon").mean() + 180) % 360 - 180).round(6),
        pl.col("photos").sum(),
        users=pl.len(),
    )
    # A LineString is faster to build than a MultiPoint but needs two points, so repeat the first.
    first_points = clustered_photos.filter(pl.col("place").is_first_distinct())
    points = clustered_photos.drop("user_id").merge_sorted(first_points.drop("user_id"), "place")
    lines = shapely.linestrings(points.select("lon", "lat").to_numpy(), indices=points["place"].to_numpy())
    return places.with_columns(outline=pl.Series(_build_outlines(lines), dtype=pl.String))
