"""Folding in: solving for the user factors of any visit history, with the place factors fixed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geoassets.recommend.als import Eigenbasis, compute_extra_confidence, solve_rows
from geoassets.recommend.ranker.histories import Histories


@dataclass(frozen=True)
class PlaceFactors:
    """The place factors of the fitted matrix factorization (CNNMF), as places × dimensions."""

    factors: np.ndarray
    estimates: np.ndarray
    """Each place's factors as estimated from its content, without its own visits."""
    weights: np.ndarray
    """The confidence weight γ and the L2 penalty λ2 with which `factors` was fitted."""

    @cached_property
    def _eigenbasis(self) -> Eigenbasis:
        return Eigenbasis.from_factors(self.factors)

    def fold_in_users(self, histories: Histories) -> np.ndarray:
        """Return the user factors of `histories`, as histories × dimensions."""
        gamma, ridge = self.weights
        history_count = len(histories)
        extra_confidence = compute_extra_confidence(histories.to_matrix(histories.visit_counts), gamma)
        return solve_rows(
            extra_confidence,
            self._eigenbasis,
            np.full(history_count, ridge),
            np.zeros((history_count, self.factors.shape[1])),
        )
