"""The popularity baseline."""

from typing import Self

import numpy as np

from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Recommender


class Popularity(Recommender):
    """Ranks places by their number of distinct visitors, identically for all users."""

    name = "popularity"
    scores_new_places = False

    def fit(self, data: Dataset) -> Self:
        self.visitors = data.visitors
        return self

    def scores(self, users: np.ndarray) -> np.ndarray:
        return np.tile(self.visitors, (len(users), 1))
