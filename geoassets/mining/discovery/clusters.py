"""Cluster photos into places with stable ids."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl

from geoassets.common.encoding import encode_strings, gather_ids, hash_strings
from geoassets.common.geo import LocalProjection
from geoassets.config.mining import DiscoverySettings
from geoassets.mining.discovery.cluster_refinement import (
    merge_clusters,
    merge_same_name_clusters,
    split_clusters_by_name,
)
from geoassets.mining.discovery.duplicate_coordinates import flag_duplicate_coordinates
from geoassets.mining.discovery.p_dbscan import run_p_dbscan
from geoassets.mining.discovery.peaks import choose_min_users, cluster_by_density_peaks, jitter_rounded_coordinates
from geoassets.mining.discovery.place_ids import assign_place_numbers
from geoassets.mining.discovery.place_tags import PlaceTags
from geoassets.mining.discovery.registry import PlaceIdRegistry
from geoassets.mining.discovery.sight_matching import SightIndex


def cluster_photos(
    photos: pl.LazyFrame,
    settings: DiscoverySettings,
    sights: pl.DataFrame | None = None,
    photo_mask: np.ndarray | None = None,
) -> np.ndarray:
    """Return each photo's cluster label, from 0 in descending order of size, or -1 for noise.

    If `photo_mask` is given, only the photos that it selects are clustered.
    """
    table = photos.select("user_id", "lat", "lon").collect()
    user_codes, user_ids = encode_strings(table["user_id"])
    lat, lon = table["lat"].to_numpy(), table["lon"].to_numpy()
    min_users = settings.min_users or choose_min_users(len(user_ids))
    photo_indices = np.arange(len(user_codes)) if photo_mask is None else np.flatnonzero(photo_mask)
    clusters = np.full(len(user_codes), -1, dtype=np.int32)
    if settings.method == "p_dbscan":
        photo_ids = photos.select("photo_id").collect().to_series().gather(photo_indices)
        clusters[photo_indices] = run_p_dbscan(
            lat[photo_indices],
            lon[photo_indices],
            user_codes[photo_indices],
            photo_ids,
            settings.eps_m,
            min_users,
            settings.omega,
        )
        return _relabel_by_size(clusters)
    photo_indices = photo_indices[
        ~flag_duplicate_coordinates(lat[photo_indices], lon[photo_indices], user_codes[photo_indices], min_users)
    ]
    lat, lon = jitter_rounded_coordinates(lat, lon, hash_strings(user_ids)[user_codes], settings.eps_m)
    with ThreadPoolExecutor(1) as pool:  # Find peaks on one core while tags are parsed on another.
        peaks_future = pool.submit(
            cluster_by_density_peaks,
            lat[photo_indices],
            lon[photo_indices],
            user_codes[photo_indices],
            settings.eps_m,
            min_users,
        )
        tags = PlaceTags.from_photos(photos, clusters)
        clusters[photo_indices] = peaks_future.result()
    clusters = _relabel_by_size(clusters)
    if clusters.max() < 0:
        return clusters
    projection = LocalProjection.from_positions(lat, lon)
    tags = tags.reassign_photos(clusters)
    positions = projection.project_positions(lat, lon)
    sight_index = SightIndex.from_table(sights, projection)
    locate_sight = partial(sight_index.find_centroid, citywide_keys=tags.citywide_keys) if sight_index else None
    clusters = split_clusters_by_name(clusters, positions, tags, min_users, locate_sight)
    clusters = merge_same_name_clusters(clusters, positions, tags.reassign_photos(clusters))
    if sight_index:
        clustered_photos = table.with_columns(place=clusters).filter(pl.col("place") >= 0)
        matches = sight_index.match_discovered_places(clustered_photos, tags.reassign_photos(clusters))
        clusters = merge_clusters(clusters, {place: sight["osm_id"] for place, sight in matches.items()})
    return _relabel_by_size(clusters)


def _relabel_by_size(labels: np.ndarray) -> np.ndarray:
    sizes = np.bincount(labels + 1)[1:]
    return np.append(np.argsort(np.argsort(-sizes, kind="stable")), -1).astype(np.int32)[labels]


def assign_stable_ids(photos: pl.LazyFrame, clusters: np.ndarray, registry: PlaceIdRegistry, prefix: str) -> pl.Series:
    """Return each photo's place id, which starts with `prefix`, or null for noise. Update `registry`."""
    place_numbers = assign_place_numbers(
        photos.select("photo_id", "user_id", "lat", "lon").collect(), clusters, registry
    )
    return gather_ids(pl.Series([f"{prefix}{number}" for number in place_numbers], dtype=pl.String), clusters)
