"""EASE (Steck, 2019): a ridge regression of each place's visits on those of all other places."""

from typing import Self

import numpy as np

from geoassets.recommend.caching import cache_per_dataset
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Parameters, Recommender, grid

_MAX_PLACES = 3000
"""EASE inverts a places × places matrix, so it models only this many places, the most visited. The rest rank last."""


class Ease(Recommender):
    """A linear item-to-item model with a closed-form solution."""

    name = "ease"
    scores_new_places = False

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        """Return the penalties to try, which are relative to the square of `data.spectral_scale`."""
        return grid(penalty=(0.3, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 20))

    def fit(self, data: Dataset) -> Self:
        self.places, covisits = _count_covisits(data)
        self.visited = data.visited[:, self.places]
        self.place_count = data.shape[1]
        ridge = np.float32(self.parameters["penalty"] * data.spectral_scale**2) * np.eye(
            len(covisits), dtype=np.float32
        )
        inverse = np.linalg.inv(covisits + ridge)
        self.weights = inverse / -np.diag(inverse)
        np.fill_diagonal(self.weights, 0)
        return self

    def scores(self, users: np.ndarray) -> np.ndarray:
        scores = np.full((len(users), self.place_count), -1e9, dtype=np.float32)
        scores[:, self.places] = self.visited[users] @ self.weights
        return scores


@cache_per_dataset
def _count_covisits(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the `_MAX_PLACES` most visited places, and the number of users shared by each pair."""
    places = np.sort(np.argsort(-dataset.visitors, kind="stable")[:_MAX_PLACES])
    return places, (dataset.visited[:, places].T @ dataset.visited[:, places]).toarray()
