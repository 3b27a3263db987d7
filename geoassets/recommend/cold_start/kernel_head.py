"""Kernel ridge regression from a place's content to its factors (equation 9 of the CNNMF paper)."""

from itertools import product

import numpy as np

from geoassets.common.geo import compute_chord_distances_km
from geoassets.common.parallelism import map_in_threads
from geoassets.recommend.cold_start.head import Head
from geoassets.recommend.content import ContentVectors, PlaceContent, compute_content_similarities

_CONTENT_KINDS = ("pictures", "position", "category", "tags")
_TUNING_PLACE_COUNT = 300
_MAX_TRAINING_PLACES_RANGE = (600, 1500)
"""The limit on training places is the number of places with pictures, clipped to this range."""
_RIDGE_GRID = np.geomspace(0.03, 30, 13)
_KIND_WEIGHT_GRID = (0, 0.1, 0.3, 1, 3)
_RELATIVE_BANDWIDTH_GRID = (0.1, 0.3, 1)


def fit_kernel_head(known_content: PlaceContent, targets: np.ndarray, is_training: np.ndarray) -> Head:
    """Return a head fitted to `targets` (places × dimensions) on the places where `is_training` is true.

    The kernel is a weighted sum over `_CONTENT_KINDS`, so a place that lacks one is estimated from the others. The
    weights and the ridge maximise the marginal likelihood.
    """
    priority_order = np.argsort(~known_content.has_pictures + np.random.default_rng(0).random(len(is_training)))
    training_rows = priority_order[is_training[priority_order]][
        : np.clip(known_content.has_pictures.sum(), *_MAX_TRAINING_PLACES_RANGE)
    ]
    target_mean = targets[training_rows].mean(axis=0) if len(training_rows) else np.zeros(targets.shape[1])
    centred_targets = (targets[training_rows] - target_mean).astype(np.float64)
    vectors = known_content.compute_vectors(known_content)
    tuning_rows = training_rows[:_TUNING_PLACE_COUNT]
    hyperparameters, losses = _search_hyperparameters(
        *_compute_kernel_inputs(vectors, known_content, tuning_rows, vectors, known_content, tuning_rows),
        centred_targets[: len(tuning_rows)],
    )
    kernel = _kernel(
        *_compute_kernel_inputs(vectors, known_content, training_rows, vectors, known_content, training_rows),
        hyperparameters,
    )
    inverse = np.linalg.inv(kernel + hyperparameters[-1] * np.eye(len(training_rows)))
    coefficients = inverse @ centred_targets
    arrays = {
        "rows": training_rows,
        "settings": hyperparameters,
        "coefficients": coefficients.astype(np.float32),
        "mean": target_mean,
    }
    held_out_estimates = predict_kernel_head(arrays, known_content, known_content)
    held_out_estimates[training_rows] = targets[training_rows] - coefficients / np.diag(inverse)[:, None]
    return Head("kernel", arrays, held_out_estimates, losses)


def predict_kernel_head(
    arrays: dict[str, np.ndarray], new_content: PlaceContent, known_content: PlaceContent
) -> np.ndarray:
    """Return the estimated targets of `new_content`, as places × dimensions, from a head's `arrays`."""
    new_vectors, known_vectors = (
        new_content.compute_vectors(known_content),
        known_content.compute_vectors(known_content),
    )

    def predict_batch(rows: np.ndarray) -> np.ndarray:
        kernel_inputs = _compute_kernel_inputs(
            new_vectors, new_content, rows, known_vectors, known_content, arrays["rows"]
        )
        kernel = _kernel(*kernel_inputs, arrays["settings"])
        return (arrays["mean"] + kernel @ arrays["coefficients"]).astype(np.float32)

    batches = np.array_split(np.arange(len(new_content.points)), 1 + len(new_content.points) // 1000)
    return np.concatenate(map_in_threads(predict_batch, batches))


def _compute_kernel_inputs(
    vectors: ContentVectors,
    content: PlaceContent,
    rows: np.ndarray,
    other_vectors: ContentVectors,
    other_content: PlaceContent,
    columns: np.ndarray,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the similarities and the distances in km between `rows` of `content` and `columns` of `other_content`."""
    column_vectors = {kind: matrix[columns] for kind, matrix in other_vectors.items()}
    return compute_content_similarities(vectors, column_vectors, rows), compute_chord_distances_km(
        content.points[rows], other_content.points[columns]
    )


def _kernel(
    content_similarities: dict[str, np.ndarray], distances_km: np.ndarray, hyperparameters: np.ndarray
) -> np.ndarray:
    """Return the kernel matrix. `hyperparameters` is (a weight per content kind, the bandwidth in km, the ridge)."""
    kernels = content_similarities | {
        "position": np.fmax(np.exp(-distances_km / hyperparameters[len(_CONTENT_KINDS)]), 0)
    }
    weighted = (weight * kernels[kind] for kind, weight in zip(_CONTENT_KINDS, hyperparameters, strict=False) if weight)
    return sum(weighted, np.zeros(distances_km.shape))


def _search_hyperparameters(
    content_similarities: dict[str, np.ndarray], distances_km: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hyperparameters after two rounds of coordinate descent, and each improvement's leave-one-out loss."""
    positive_distances = distances_km[distances_km > 0]
    median_distance_km = float(np.median(positive_distances)) if len(positive_distances) else 1.0
    is_available = [
        len(positive_distances) > 0 if kind == "position" else bool(content_similarities[kind].any())
        for kind in _CONTENT_KINDS
    ]
    best_hyperparameters = np.array([*(0.3 * np.array(is_available)), 0.3 * median_distance_km, 1.0])
    if len(targets) < 3 or not targets.any():
        return best_hyperparameters, np.ones(1)
    coordinate_updates: list[tuple[int, float]] = list(
        product(np.flatnonzero(is_available).tolist(), _KIND_WEIGHT_GRID)
    )
    if len(positive_distances):
        coordinate_updates += [
            (len(_CONTENT_KINDS), bandwidth * median_distance_km) for bandwidth in _RELATIVE_BANDWIDTH_GRID
        ]
    min_cost = np.inf
    losses = []
    for index, value in [(-1, 1.0), *coordinate_updates, *coordinate_updates]:
        trial = best_hyperparameters.copy()
        trial[index] = value
        cost, trial[-1], loss = _select_ridge(_kernel(content_similarities, distances_km, trial), targets)
        if cost < min_cost - 1e-9:
            best_hyperparameters, min_cost = trial, cost
            losses.append(loss)
    return best_hyperparameters, np.array(losses)


def _select_ridge(kernel: np.ndarray, targets: np.ndarray) -> tuple[float, float, float]:
    """Return the minimum negative log marginal likelihood on `_RIDGE_GRID`, that ridge, and its leave-one-out loss."""
    eigenvalues, eigenvectors = np.linalg.eigh(kernel)
    rotated_targets = eigenvectors.T @ targets
    variances = np.maximum(eigenvalues, 0) + _RIDGE_GRID[:, None]
    costs = len(targets) * np.log(((rotated_targets**2).sum(axis=1) / variances).sum(axis=1)) + np.log(variances).sum(
        axis=1
    )
    best_index = int(np.argmin(costs))
    residuals = (
        eigenvectors
        @ (rotated_targets / variances[best_index][:, None])
        / (eigenvectors**2 @ (1 / variances[best_index]))[:, None]
    )
    return float(costs[best_index]), float(_RIDGE_GRID[best_index]), float((residuals**2).sum() / (targets**2).sum())
