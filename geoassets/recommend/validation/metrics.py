"""Ranking metrics, each with one value per user.

`hits` is users × ranks, and true where the ranked place is relevant. `relevant_counts` is each user's number of
relevant places.
"""

from collections.abc import Callable

import numpy as np

RANK_CUTOFFS = (1, 5, 10, 20)


def _compute_precisions(hits: np.ndarray, cutoff: int) -> np.ndarray:
    return np.cumsum(hits[:, :cutoff], axis=1) / np.arange(1, hits[:, :cutoff].shape[1] + 1)


def compute_ndcg(hits: np.ndarray, relevant_counts: np.ndarray, cutoff: int) -> np.ndarray:
    """Return the normalised discounted cumulative gain of the first `cutoff` ranks."""
    discounts = 1 / np.log2(np.arange(cutoff) + 2)
    return hits[:, :cutoff] @ discounts[: hits.shape[1]] / np.cumsum(discounts)[np.minimum(relevant_counts, cutoff) - 1]


def compute_recall(hits: np.ndarray, relevant_counts: np.ndarray, cutoff: int) -> np.ndarray:
    """Return the fraction of the relevant places that are in the first `cutoff` ranks."""
    return hits[:, :cutoff].sum(axis=1) / relevant_counts


def compute_average_precision(hits: np.ndarray, relevant_counts: np.ndarray, cutoff: int) -> np.ndarray:
    """Return the sum of the precision at each hit up to `cutoff`, divided by the maximum possible number of hits."""
    return (_compute_precisions(hits, cutoff) * hits[:, :cutoff]).sum(axis=1) / np.minimum(relevant_counts, cutoff)


def compute_paper_average_precision(hits: np.ndarray, relevant_counts: np.ndarray, cutoff: int) -> np.ndarray:
    """Return the mean of the precision at ranks 1 to `cutoff` (equation 14 of the CNNMF paper)."""
    return _compute_precisions(hits, cutoff).mean(axis=1)


RANKING_METRICS: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray]] = {
    "ndcg": compute_ndcg,
    "recall": compute_recall,
    "map": compute_average_precision,
    "paper_map": compute_paper_average_precision,
}
