"""Item-based nearest neighbours: the summed weights from a user's places to each other place."""

from typing import Self

import numpy as np
from scipy import sparse

from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Parameters, Recommender, grid


class ItemKnn(Recommender):
    """Item-to-item weights from shared visitors, each of whom counts 1/√(their number of places).

    The count is divided by the two places' visitor totals, raised to the powers `source` and `target`. (0.5, 0.5) gives
    the cosine, and (1, 0) the conditional probability of the target.
    """

    name = "item_knn"
    scores_new_places = False
    is_thread_safe = True

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return grid(source=(1, 0.5, 0), target=(0, 0.15, 0.3, 0.5))

    def fit(self, data: Dataset) -> Self:
        self.visited = data.visited
        self.weighted_visits = (
            sparse.diags(np.maximum(data.visited.getnnz(axis=1), 1) ** -0.5, dtype=np.float32) @ data.visited
        )
        weighted_visitor_counts = np.maximum(np.asarray(self.weighted_visits.sum(axis=0)).ravel(), 1e-6)
        self.source_weights = (
            sparse.diags(weighted_visitor_counts ** -self.parameters["source"]) @ data.visited.T.tocsr()
        )
        self.target_weights = weighted_visitor_counts ** -self.parameters["target"]
        return self

    def scores(self, users: np.ndarray) -> np.ndarray:
        """Return users × places scores, multiplying through the users so that no places × places matrix is built."""
        return (self.visited[users] @ self.source_weights @ self.weighted_visits).toarray() * self.target_weights
