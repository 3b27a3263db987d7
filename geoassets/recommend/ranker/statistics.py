"""Per-place statistics and place-to-place links from the visits, from which the ranker's features are computed."""

import numpy as np
from scipy import sparse

from geoassets.common.arrays import add_key_prefix
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.ranker.distances import compute_proximity
from geoassets.recommend.ranker.features import LINK_PSEUDOCOUNT
from geoassets.recommend.ranker.histories import MAX_HISTORY_PLACES, Timeline
from geoassets.recommend.ranker.links import find_strongest_links

_MAX_TOTAL_LINKS, _LINKS_PER_PLACE_RANGE = 10_000_000, (32, 320)
_MAX_TRIP_LENGTH = 30
"""A trip with more visits is split, to bound the number of place pairs."""
_POPULARITY_SAMPLE_SIZE = 200
"""With more places than this, nearby popularity is estimated from a popularity-weighted sample of this size."""


def compute_place_statistics(
    dataset: Dataset, trip_gap_hours: float, points: np.ndarray, neighbours: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the statistics of `dataset` as named arrays.

    `trip_gap_hours` separates trips, `points` is the result of `scale_points`, and `neighbours` has each place's
    nearest places.
    """
    timeline = Timeline.from_dataset(dataset, trip_gap_hours)
    places, poi_count = dataset.places, dataset.shape[1]
    popularity = (dataset.visitors + 0.5).astype(np.float32)
    places_per_user = np.maximum(dataset.visited.getnnz(axis=1), 1)
    history_positions = np.arange(len(places)) - dataset.user_starts[dataset.users]
    first_visits = np.flatnonzero(dataset.is_first_visit)
    late_first_visit_counts = np.bincount(places[first_visits], history_positions[first_visits] >= 4, poi_count)
    place_statistics = {
        "popularity": popularity,
        "visits_per_visitor": (np.bincount(places, minlength=poi_count) + 2) / (popularity + 2),
        "share_found_late": (late_first_visit_counts + 3 * late_first_visit_counts.sum() / popularity.sum() + 0.01)
        / (popularity + 3),
        "breadth_of_visitors": (dataset.visited.T @ np.log(places_per_user) + 5) / (popularity + 5),
        "popularity_around": _compute_nearby_popularity(points, popularity),
    }
    max_links = int(np.clip(_MAX_TOTAL_LINKS // max(poi_count, 1), *_LINKS_PER_PLACE_RANGE))
    links = find_strongest_links(
        [*_build_covisit_links(dataset, timeline), _build_proximity_links(points, neighbours, popularity)],
        max_links,
        LINK_PSEUDOCOUNT,
        counted=3,
    )
    return {
        **{name: np.log(values.astype(np.float32)) for name, values in place_statistics.items()},
        **add_key_prefix("links", links._asdict()),
        "points": points,
        "is_dated": np.array([np.isfinite(timeline.days).any()]),
        "categories": dataset.content.category_codes,
    }


def _build_covisit_links(dataset: Dataset, timeline: Timeline) -> list[tuple[sparse.spmatrix, sparse.spmatrix]]:
    """Return the matrix pairs of three link kinds: consecutive visits, same trip and same user."""
    users, places, poi_count = dataset.users.astype(np.int64), dataset.places, dataset.shape[1]
    continues_trip = (np.diff(users, prepend=-1) == 0) & (
        np.diff(timeline.days, prepend=np.nan) <= timeline.trip_gap_days
    )
    transition_ends = np.flatnonzero(continues_trip & timeline.has_time)
    # Count a user once per pair of places, so that one user's daily route does not dominate.
    transition_keys = np.sort(
        (users[transition_ends] * poi_count + places[transition_ends - 1]) * poi_count + places[transition_ends]
    )
    transition_keys = transition_keys[np.diff(transition_keys, prepend=-1) > 0]
    transitions = _count_pairs(
        transition_keys // poi_count % poi_count, transition_keys % poi_count, (poi_count, poi_count)
    )

    trip_indices = np.cumsum(~continues_trip) - 1
    stop_indices = np.arange(len(trip_indices)) - np.searchsorted(trip_indices, trip_indices)
    trips = _count_pairs(np.cumsum(stop_indices % _MAX_TRIP_LENGTH == 0) - 1, places, (len(places), poi_count)).sign()
    trips = trips[trips.getnnz(axis=1) > 1]

    first_visits = np.flatnonzero(dataset.is_first_visit)
    remaining_place_counts = np.searchsorted(users[first_visits], users[first_visits], "right") - np.arange(
        len(first_visits)
    )
    recent_first_visits = first_visits[remaining_place_counts <= 2 * MAX_HISTORY_PLACES]
    visited = _count_pairs(users[recent_first_visits], places[recent_first_visits], dataset.shape)
    return [
        (sparse.identity(poi_count, np.float32, "csr"), transitions + 0.5 * transitions.T),
        (trips.T, _downweight_large_groups(trips)),
        (dataset.visited.T, _downweight_large_groups(visited)),
    ]


def _build_proximity_links(
    points: np.ndarray, neighbours: np.ndarray, popularity: np.ndarray
) -> tuple[sparse.spmatrix, sparse.spmatrix]:
    """Return the matrix pair of links to `neighbours`, weighted by popularity and proximity, for retrieval only."""
    sources, slots = np.nonzero(neighbours >= 0)
    targets = neighbours[sources, slots]
    weights = compute_proximity(points[sources], points[targets]) * popularity[targets] ** 0.5
    weights *= LINK_PSEUDOCOUNT / np.bincount(sources, weights, 1)[sources]
    poi_count = len(points)
    return sparse.identity(poi_count, np.float32, "csr"), sparse.csr_matrix(
        (weights, (sources, targets)), (poi_count, poi_count)
    )


def _compute_nearby_popularity(points: np.ndarray, popularity: np.ndarray) -> np.ndarray:
    """Return the proximity-weighted sum of the other places' visitor shares."""
    shares, rows = popularity / popularity.sum(), np.arange(len(points))
    if len(rows) > _POPULARITY_SAMPLE_SIZE:
        sampled_rows = np.searchsorted(
            np.cumsum(shares), (np.arange(_POPULARITY_SAMPLE_SIZE) + 0.5) / _POPULARITY_SAMPLE_SIZE
        )
        rows, sample_counts = np.unique(sampled_rows, return_counts=True)
        shares = sample_counts / _POPULARITY_SAMPLE_SIZE
    total = np.full(len(points), 1e-3, dtype=np.float32)
    column_major_points = np.asfortranarray(points)
    for row, share in zip(rows, shares.astype(np.float32), strict=True):
        contribution = share * compute_proximity(column_major_points, points[row])
        contribution[row] = 0
        total += contribution
    return total


def _count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), dtype=np.float32), (rows, columns)), shape=shape)


def _downweight_large_groups(groups: sparse.csr_matrix) -> sparse.csr_matrix:
    """Return `groups` with each row divided by √(its size), since a large group is weaker evidence for each pair."""
    return sparse.diags(np.maximum(groups.getnnz(axis=1), 1) ** -0.5, dtype=np.float32) @ groups
