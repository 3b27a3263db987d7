"""K-means clustering for a few hundred points.

The result equals scikit-learn's, whose import would take a fifth of the time of a small refresh.
"""

import numpy as np

_MAX_ITERATIONS = 300
_CONVERGENCE_TOLERANCE = 1e-4


def fit_k_means(points: np.ndarray, cluster_count: int, restart_count: int, seed: int) -> np.ndarray:
    """Return the (clusters, dimensions) centres of the best of `restart_count` runs of Lloyd's algorithm.

    `points` must have at least `cluster_count` distinct rows.
    """
    rng = np.random.RandomState(seed)
    mean = points.mean(axis=0)
    centred = points - mean
    centres_by_run = [
        _run_lloyd(centred, _initialise_centres(centred, cluster_count, rng)) for _ in range(restart_count)
    ]
    return (
        min(centres_by_run, key=lambda centres: _compute_squared_distances(centres, centred).min(axis=0).sum()) + mean
    )


def find_nearest_centres(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the index of the nearest of `centres` for each of `points`."""
    return _compute_squared_distances(centres, points).argmin(axis=0)


def _compute_squared_distances(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    return ((centres[:, None] - points) ** 2).sum(axis=2)


def _initialise_centres(points: np.ndarray, cluster_count: int, rng: np.random.RandomState) -> np.ndarray:
    """Return initial centres by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    Each centre is the best of a few candidates, sampled in proportion to their squared distance from the chosen
    centres.
    """
    centre_indices = [rng.choice(len(points), p=np.full(len(points), 1 / len(points)))]
    min_distances = _compute_squared_distances(points[centre_indices], points)[0]
    for _ in range(cluster_count - 1):
        random_offsets = rng.uniform(size=2 + int(np.log(cluster_count))) * min_distances.sum()
        candidate_indices = np.searchsorted(min_distances.cumsum(), random_offsets).clip(max=len(points) - 1)
        candidate_distances = np.minimum(min_distances, _compute_squared_distances(points[candidate_indices], points))
        best_candidate = candidate_distances.sum(axis=1).argmin()
        centre_indices.append(candidate_indices[best_candidate])
        min_distances = candidate_distances[best_candidate]
    return points[centre_indices]


def _run_lloyd(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    for _ in range(_MAX_ITERATIONS):
        is_member = find_nearest_centres(centres, points) == np.arange(len(centres))[:, None]
        cluster_sizes = is_member.sum(axis=1, keepdims=True)
        previous_centres = centres
        centres = np.where(cluster_sizes > 0, is_member @ points / np.maximum(cluster_sizes, 1), centres)
        if ((centres - previous_centres) ** 2).sum() <= _CONVERGENCE_TOLERANCE * points.var(axis=0).mean():
            break
    return centres
