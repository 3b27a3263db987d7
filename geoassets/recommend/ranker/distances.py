"""Distances and proximity kernels in units of a city's distance scale, computed on demand."""

import numpy as np

from geoassets.common.jit import jit_compile
from geoassets.recommend.caching import cache_per_dataset
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.ranker.histories import (
    MAX_HISTORY_PLACES,
    WEIGHTING_FREQUENCY,
    WEIGHTING_LAST,
    WEIGHTING_RECENCY,
    WEIGHTING_UNIFORM,
    Histories,
)

PROXIMITY_BANDWIDTH = 0.25
"""The distance at which proximity falls to a quarter, in units of the city's distance scale."""
_PROXIMITY_FEATURES = {
    "nearness_to_last": (WEIGHTING_LAST, PROXIMITY_BANDWIDTH),
    "nearness_to_recent": (WEIGHTING_RECENCY, PROXIMITY_BANDWIDTH),
    "nearness_to_all": (WEIGHTING_UNIFORM, PROXIMITY_BANDWIDTH),
    "nearness_to_usual": (WEIGHTING_FREQUENCY, PROXIMITY_BANDWIDTH / 4),
}
"""The history weighting and the bandwidth of each proximity feature."""
_TOP_PLACE_COUNT = 50


def compute_typical_distance_km(points: np.ndarray, visitor_counts: np.ndarray) -> float:
    """Return the median distance in km between the `_TOP_PLACE_COUNT` most visited `points`, or 1 if undefined."""
    top_points = points[np.argsort(-visitor_counts * np.isfinite(points[:, 0]), kind="stable")[:_TOP_PLACE_COUNT]]
    return _compute_positive_median(np.linalg.norm(top_points[:, None] - top_points, axis=2)) or 1.0


@cache_per_dataset
def compute_city_scale_km(dataset: Dataset) -> float:
    """Return the city's distance scale in km.

    It is the smaller of `compute_typical_distance_km` and twice the median distance between consecutive visits. The
    latter applies to data that spans many towns.
    """
    points = dataset.content.points
    transition_starts = np.flatnonzero(np.diff(dataset.users) == 0)
    transition_starts = transition_starts[:: 1 + len(transition_starts) // 100_000]
    median_transition_km = _compute_positive_median(
        np.linalg.norm(
            points[dataset.places[transition_starts]] - points[dataset.places[transition_starts + 1]], axis=1
        )
    )
    return min(compute_typical_distance_km(points, dataset.visitors), 2 * (median_transition_km or np.inf))


def _compute_positive_median(distances_km: np.ndarray) -> float | None:
    return float(np.median(distances_km[distances_km > 0])) if (distances_km > 0).any() else None


def scale_points(points: np.ndarray, reference_points: np.ndarray, scale_km: float) -> np.ndarray:
    """Return `points` centred on the median of `reference_points` and divided by `scale_km`, as places × 4.

    The fourth column is 1 for a place without a position, and is added to every squared distance. Such a place is
    therefore about one unit from all others.
    """
    reference_points = reference_points[np.isfinite(reference_points[:, 0])]
    centre = np.median(reference_points, axis=0) if len(reference_points) else 0
    return np.column_stack([np.nan_to_num((points - centre) / scale_km), np.isnan(points[:, 0])]).astype(np.float32)


def compute_proximity(points: np.ndarray, other_points: np.ndarray) -> np.ndarray:
    """Return the proximity, in (0, 1], of two broadcastable arrays of scaled points."""
    squared_distance = (
        sum((points[..., axis] - other_points[..., axis]) ** 2 for axis in range(3))
        + points[..., 3]
        + other_points[..., 3]
    )
    return 1 / (1 + np.sqrt(squared_distance) / PROXIMITY_BANDWIDTH) ** 2


def compute_distance_features(
    histories: Histories, known_points: np.ndarray, candidate_points: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the distance features, each as histories × candidates.

    `known_points` (places × 4) and `candidate_points` (histories × candidates × 4) are scaled points.
    """
    weightings, bandwidths = zip(*_PROXIMITY_FEATURES.values(), strict=True)
    sums, min_distances = compute_proximity_sums(
        histories, known_points, candidate_points, histories.weights[:, weightings], bandwidths
    )
    log_sums = np.log(sums + np.float32(1e-4))
    return {"distance_from_closest": np.log(min_distances + np.float32(0.01))} | dict(
        zip(_PROXIMITY_FEATURES, log_sums, strict=True)
    )


def compute_proximity_sums(
    histories: Histories,
    known_points: np.ndarray,
    candidate_points: np.ndarray,
    weights: np.ndarray,
    bandwidths: tuple[float, ...],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted sums of proximity to each history's places, and the distance to the closest of them.

    Column i of `weights` uses `bandwidths[i]`. The results are columns × histories × candidates, and histories ×
    candidates.
    """
    coordinates = np.ascontiguousarray(candidate_points.transpose(0, 2, 1))
    weights = np.ascontiguousarray(weights, np.float32)
    return _sum_kernels(
        histories.offsets, known_points[histories.places], weights, np.array(bandwidths, np.float32), coordinates
    )


@jit_compile(fastmath=True, error_model="numpy")
def _sum_kernels(
    history_offsets: np.ndarray,
    history_points: np.ndarray,
    weights: np.ndarray,
    bandwidths: np.ndarray,
    candidate_coordinates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    query_count, _, candidate_count = candidate_coordinates.shape
    sums, min_distances = (
        np.zeros((len(bandwidths), query_count, candidate_count), np.float32),
        np.ones((query_count, candidate_count), np.float32),
    )
    distance = np.empty(candidate_count, np.float32)
    for query in range(query_count):
        xs, ys, zs, no_position_flags, min_distance = (
            candidate_coordinates[query, 0],
            candidate_coordinates[query, 1],
            candidate_coordinates[query, 2],
            candidate_coordinates[query, 3],
            min_distances[query],
        )
        if history_offsets[query] < history_offsets[query + 1]:
            min_distance[:] = 1e9
        for entry in range(
            history_offsets[query], min(history_offsets[query + 1], history_offsets[query] + MAX_HISTORY_PLACES)
        ):
            x, y, z, no_position_flag = history_points[entry]
            for slot in range(candidate_count):
                dx, dy, dz = xs[slot] - x, ys[slot] - y, zs[slot] - z
                distance[slot] = np.sqrt(dx * dx + dy * dy + dz * dz + no_position_flags[slot] + no_position_flag)
                min_distance[slot] = min(min_distance[slot], distance[slot])
            for kernel, bandwidth in enumerate(bandwidths):
                weight, total = weights[entry, kernel] * bandwidth * bandwidth, sums[kernel, query]
                if weight > 1e-12:
                    for slot in range(candidate_count):
                        total[slot] += weight / ((bandwidth + distance[slot]) * (bandwidth + distance[slot]))
    return sums, min_distances
