"""Refine clusters by their tags: merge those that share a name, and split those that have several."""

from collections.abc import Callable, Hashable, Mapping

import numpy as np
import polars as pl

from geoassets.maps.kinds import infer_kind, infer_kind_from_affix
from geoassets.mining.discovery.naming import MIN_NAME_SHARE
from geoassets.mining.discovery.place_tags import PlaceTags
from geoassets.privacy.counts import MIN_USER_COUNT

_SIGHT_RADIUS_M, _PARK_RADIUS_M = 300, 1200
"""Maximum distances of merged clusters from the main cluster.

Only parks get `_PARK_RADIUS_M`, because a district of the same size has many separate sights.
"""
_MIN_SEED_DISTANCE_M = 80
"""A seed is the centre of a name's users. Two names whose seeds are closer than this refer to one sight."""
_MIN_SEED_USER_RATIO = 0.7
"""Among the users nearest to a new seed, the minimum ratio of those of its name to those of the main name."""
_MIN_PARK_USER_FRACTION = 0.8
"""The fraction of a tag's users that must be in one park. A generic tag such as "parks" is used all over the city."""

SightLocator = Callable[[str, complex], complex | None]
"""Returns the centre of the notable object that a tag key names near a position. Positions are complex, in metres."""


def merge_clusters(clusters: np.ndarray, group_by_cluster: Mapping[int, Hashable]) -> np.ndarray:
    """Return the labels `clusters`, with all clusters that `group_by_cluster` maps to one value merged."""
    labels = np.append(np.arange(clusters.max() + 1, dtype=np.int32), np.int32(-1))
    label_by_group: dict[Hashable, int] = {}
    for cluster, group in group_by_cluster.items():
        labels[cluster] = label_by_group.setdefault(group, cluster)
    return labels[clusters]


def merge_same_name_clusters(clusters: np.ndarray, positions: np.ndarray, tags: PlaceTags) -> np.ndarray:
    """Return the labels `clusters`, with nearby clusters of the same name and the parts of each park merged.

    A group's first cluster is its leader, from which distances are measured. `positions` has each photo's position in
    metres, as a complex number.
    """
    sizes = np.bincount(clusters + 1).clip(min=1)
    centres = ((np.bincount(clusters + 1, positions.real) + 1j * np.bincount(clusters + 1, positions.imag)) / sizes)[1:]
    best_tags = tags.distinctive_counts.unique("place", keep="first", maintain_order=True).filter(
        pl.col("share") >= MIN_NAME_SHARE / 2
    )
    group_by_cluster: dict[int, Hashable] = {}
    leaders: list[tuple[int, str]] = []
    leader_centres = np.full(best_tags.height, np.inf, dtype=complex)
    for place, key in best_tags.select("place", "key").iter_rows():
        nearby_leaders = (
            leaders[row] for row in np.flatnonzero(np.abs(leader_centres - centres[place]) <= _SIGHT_RADIUS_M)
        )
        group_by_cluster[place] = next(
            (leader for leader, leader_key in nearby_leaders if _is_same_name(key, leader_key)), place
        )
        if group_by_cluster[place] == place:
            leader_centres[len(leaders)] = centres[place]
            leaders.append((place, key))
    return merge_clusters(clusters, group_by_cluster | _group_parks(tags, centres))


def _is_same_name(key: str, other_key: str) -> bool:
    """Return whether the keys name one sight: true for bellecour and placebellecour, false for kirche and hofkirche."""
    shorter, longer = sorted((key, other_key), key=len)
    return shorter == longer or (longer.endswith(shorter) and not infer_kind(shorter))


def _group_parks(tags: PlaceTags, centres: np.ndarray) -> dict[int, Hashable]:
    """Return a group key for each cluster that is part of a park.

    A park's photos are tagged with its animals and flowers, so its name need not be the best tag of each part.
    """
    max_name_user_counts = (
        tags.distinctive_counts.filter(pl.col("share") >= MIN_NAME_SHARE)
        .group_by("place")
        .agg(top=pl.col("users").max())
    )
    tag_counts = tags.counts.join(max_name_user_counts, on="place", how="left").sort(
        "users", "key", "place", descending=True
    )
    tag_counts = tag_counts.filter(pl.col("users") > 1)
    shared_tags = tag_counts.filter(pl.len().over("key") > 1, pl.col("users") >= MIN_USER_COUNT)
    park_keys = [key for key in shared_tags["key"].unique() if infer_kind_from_affix(key) == "park"]
    group_by_cluster: dict[int, Hashable] = {}
    for key_counts in tag_counts.filter(pl.col("key").is_in(park_keys)).partition_by("key", maintain_order=True):
        leader = key_counts["place"][0]
        nearby_counts = key_counts.filter(np.abs(centres[key_counts["place"]] - centres[leader]) <= _PARK_RADIUS_M)
        if nearby_counts["users"].to_numpy().sum() >= _MIN_PARK_USER_FRACTION * key_counts["users"].to_numpy().sum():
            park_clusters = nearby_counts.filter(pl.col("users") >= pl.col("top").fill_null(0) / 2)
            group_by_cluster = (
                dict.fromkeys(park_clusters["place"], group_by_cluster.get(leader, ("park", leader))) | group_by_cluster
            )
    return group_by_cluster


def split_clusters_by_name(
    clusters: np.ndarray, positions: np.ndarray, tags: PlaceTags, min_users: int, locate_sight: SightLocator | None
) -> np.ndarray:
    """Return the labels `clusters`, splitting each cluster whose names are used in different parts of it.

    Each photo goes to the nearest name's centre. `positions` has each photo's position in metres, as a complex number,
    and a name needs `min_users` users.
    """
    name_tags = tags.distinctive_counts.filter(pl.col("users") >= min_users, pl.col("share") >= MIN_NAME_SHARE)
    name_tags = name_tags.filter(pl.len().over("place") > 1).select("place", "key").with_row_index("rank")
    name_occurrences = tags.photo_tags.join(name_tags, on=["place", "key"])
    photo_positions = positions[name_occurrences["photo"].to_numpy()]
    user_groups = name_occurrences.with_columns(x=photo_positions.real, y=photo_positions.imag).group_by(
        "place", "rank", "key", "user"
    )
    user_positions_by_place = user_groups.agg(pl.col("x", "y").median()).sort("rank").partition_by("place")
    clusters = clusters.copy()
    next_label = clusters.max() + 1
    photo_order = np.argsort(clusters, kind="stable")
    cluster_starts = np.searchsorted(clusters[photo_order], np.arange(next_label + 1))
    for place_users in user_positions_by_place:
        positions_by_key = {
            key_users["key"][0]: key_users["x"].to_numpy() + 1j * key_users["y"].to_numpy()
            for key_users in place_users.partition_by("rank")
        }
        seeds = _select_seeds(positions_by_key, locate_sight)
        place = place_users["place"][0]
        if len(seeds) > 1:
            photo_indices = photo_order[cluster_starts[place] : cluster_starts[place + 1]]
            nearest_seed_indices = np.abs(positions[photo_indices, None] - seeds).argmin(axis=1)
            clusters[photo_indices] = np.where(nearest_seed_indices, next_label + nearest_seed_indices - 1, place)
            next_label += len(seeds) - 1
    return clusters


def _select_seeds(positions_by_key: dict[str, np.ndarray], locate_sight: SightLocator | None) -> np.ndarray:
    """Return the centres of the names that dominate a part of the cluster.

    `positions_by_key` has the positions of each name's users, best name first.
    """
    map_positions = {
        key: locate_sight(key, _compute_median(user_positions)) if locate_sight else None
        for key, user_positions in positions_by_key.items()
    }
    (main_key, main_positions), *other_names = positions_by_key.items()
    seeds = [map_positions[main_key] or _compute_median(main_positions)]
    for key, user_positions in other_names:
        trial_seeds = [*seeds, map_positions[key] or _compute_median(user_positions)]
        # An old town's name is also used at its cathedral, so centre the main seed on `distant_positions`.
        distant_positions = main_positions[np.abs(main_positions - trial_seeds[-1]) >= _MIN_SEED_DISTANCE_M]
        if len(seeds) == 1 and map_positions[main_key] is None and len(distant_positions) > len(main_positions) / 2:
            trial_seeds[0] = _compute_median(distant_positions)
        is_key_user_assigned, is_main_user_assigned = (
            np.abs(points[:, None] - trial_seeds).argmin(axis=1) == len(seeds)
            for points in (user_positions, main_positions)
        )
        exceeds_min_distance = np.abs(np.array(trial_seeds[:-1]) - trial_seeds[-1]).min() >= _MIN_SEED_DISTANCE_M
        # Buildings are photographed from a distance, so a name in `map_positions` has a lower threshold.
        if (
            exceeds_min_distance
            and is_key_user_assigned.mean() > (0.2 if map_positions[key] else 0.6)
            and is_key_user_assigned.sum() >= _MIN_SEED_USER_RATIO * is_main_user_assigned.sum()
        ):
            seeds = trial_seeds
    return np.array(seeds)


def _compute_median(positions: np.ndarray) -> complex:
    return complex(np.median(positions.real), np.median(positions.imag))
