"""Assign discovered places ids that are stable across refreshes."""

import numpy as np
import polars as pl

from geoassets.common.geo import compute_distance_km
from geoassets.mining.discovery.registry import PlaceIdRegistry

_MAX_MATCH_DISTANCE_KM = 0.05
_MIN_CENTRE_USER_COUNT = 3
"""The centre of a place with fewer users reveals an individual's location, so it is not stored."""


def assign_place_numbers(photos: pl.DataFrame, clusters: np.ndarray, registry: PlaceIdRegistry) -> np.ndarray:
    """Return the place number of each cluster label, and update `registry`.

    `photos` has `photo_id`, `user_id`, `lat` and `lon`. A cluster inherits the number of the previous place with which
    it shares most photos, else that of an unmatched previous place within `_MAX_MATCH_DISTANCE_KM`. Otherwise it gets
    a number that was never used. A previous place that no cluster inherits is retired, and stays in `registry`.
    """
    members = photos.with_columns(cluster=clusters).filter(pl.col("cluster") >= 0)
    centres = (
        members.group_by("cluster")
        .agg(pl.col("lat", "lon").median(), users=pl.col("user_id").n_unique())
        .sort("cluster")
    )
    previous_rows = registry.read()
    previous_members = previous_rows.drop_nulls("photo_id").select("photo_id", "place")
    previous_centres = previous_rows.drop_nulls("lat")
    overlaps = members.lazy().join(previous_members.lazy(), on="photo_id").group_by("cluster", "place").len().collect()
    pairs_by_overlap = (
        overlaps.sort("len", "place", "cluster", descending=[True, False, False]).select("cluster", "place").rows()
    )
    place_numbers = np.zeros(centres.height, dtype=np.int32)
    _inherit_numbers(place_numbers, pairs_by_overlap)
    _inherit_numbers(place_numbers, _pair_by_distance(centres.filter(place_numbers == 0), previous_centres))
    max_number = int(previous_rows["place"].to_numpy().max(initial=0))
    is_new = place_numbers == 0
    place_numbers[is_new] = max_number + 1 + np.arange(is_new.sum())

    current_members = members.select("photo_id", place=pl.Series(place_numbers[members["cluster"].to_numpy()]))
    is_retired = ~pl.col("place").is_in(place_numbers.tolist())
    registry.write(
        current_members,
        previous_members.filter(is_retired).join(current_members, on="photo_id", how="anti"),
        centres.with_columns(place=place_numbers)
        .filter(pl.col("users") >= _MIN_CENTRE_USER_COUNT)
        .select("place", "lat", "lon"),
        previous_centres.filter(is_retired),
        pl.DataFrame({"place": [place_numbers.max(initial=max_number)]}),
    )
    return place_numbers


def _inherit_numbers(place_numbers: np.ndarray, candidate_pairs: list[tuple[int, int]]) -> None:
    """Fill `place_numbers` in place from `candidate_pairs`, greedily, using each cluster and number at most once."""
    used_numbers = set(place_numbers.tolist())
    for cluster, number in candidate_pairs:
        if not place_numbers[cluster] and number not in used_numbers:
            place_numbers[cluster] = number
            used_numbers.add(number)


def _pair_by_distance(clusters: pl.DataFrame, places: pl.DataFrame) -> list[tuple[int, int]]:
    """Return the pairs (cluster, previous place) within `_MAX_MATCH_DISTANCE_KM`, nearest first."""
    if not places.height:
        return []
    pairs = []
    lat, lon = places["lat"].to_numpy(), places["lon"].to_numpy()
    for cluster, cluster_lat, cluster_lon in clusters.select("cluster", "lat", "lon").iter_rows():
        distances_km = compute_distance_km(cluster_lat, cluster_lon, lat, lon)
        pairs += [
            (distances_km[row], cluster, places["place"][int(row)])
            for row in np.flatnonzero(distances_km < _MAX_MATCH_DISTANCE_KM)
        ]
    return [(cluster, place) for _, cluster, place in sorted(pairs)]
