"""A baseline that ranks a user's visited places by visit count, and then the other places by popularity."""

from typing import Self

import numpy as np

from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Recommender


class RepeatPopular(Recommender):
    """Popularity with revisits first. It differs from `Popularity` only in protocols that count revisits."""

    name = "repeat_popular"
    scores_new_places = False

    def fit(self, data: Dataset) -> Self:
        self.counts = data.counts
        self.popularity = data.visitors / (data.visitors.max(initial=0) + 1)
        return self

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.counts[users].toarray() + self.popularity
