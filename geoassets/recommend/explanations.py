"""Leave-one-out explanations: which visited places contributed to a recommendation."""

import numpy as np

MAX_LEAVE_ONE_OUT_PLACES = 20
"""The number of most recently visited places that are each omitted to test whether they explain a result."""
_MAX_REASONS = 3
_MIN_RELATIVE_DROP = 0.1


def explain_recommendations(scores: np.ndarray, top_columns: np.ndarray) -> list[list[int]]:
    """Return for each of `top_columns` the indices of the visited places that explain it, largest drop first.

    Row 0 of `scores` is for the whole history, and row i + 1 for the history without place i. A place is a reason if,
    without it, the candidate ranks lower and loses at least `_MIN_RELATIVE_DROP` of its score.
    """
    ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)[:, top_columns]
    full_scores = scores[0, top_columns]
    relative_drops = (full_scores - scores[1:, top_columns]) / (np.abs(full_scores) + 1e-30) * (ranks[1:] > ranks[0])
    return [
        [
            index
            for index in np.argsort(-drops, kind="stable")[:_MAX_REASONS].tolist()
            if drops[index] >= _MIN_RELATIVE_DROP
        ]
        for drops in relative_drops.T
    ]
