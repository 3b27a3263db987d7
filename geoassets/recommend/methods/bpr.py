"""Bayesian personalised ranking (Rendle et al., 2009), using the `implicit` library."""

from typing import Self

import numpy as np

from geoassets.common.blas import limit_blas_threads
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import FactorModel, Parameters, grid

_LEARNING_RATE = 0.05


class Bpr(FactorModel):
    """BPR with a popularity prior.

    `implicit` samples negatives in proportion to their visits, so its scores exclude popularity. The parameter
    `popularity` is the exponent on each place's visitor count that restores popularity.
    """

    name = "bpr"
    scores_new_places = False
    is_thread_safe = True

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return grid(penalty=(0.03, 0.01, 0.1), epochs=(60, 15), popularity=(1, 0))

    def fit(self, data: Dataset) -> Self:
        from implicit.cpu.bpr import BayesianPersonalizedRanking

        self.user_factors, self.place_factors = (np.zeros((row_count, 1), np.float32) for row_count in data.shape)
        self.prior = (self.parameters["popularity"] * np.log(data.visitors + 1e-3)).astype(np.float32)
        if data.counts.nnz:
            with limit_blas_threads():  # With more threads the updates race, and results are not reproducible.
                model = BayesianPersonalizedRanking(
                    self.dimensions,
                    _LEARNING_RATE,
                    self.parameters["penalty"],
                    iterations=int(self.parameters["epochs"]),
                    num_threads=1,
                    random_state=self.seed,
                )
                model.fit(data.visited, show_progress=False)
            self.user_factors, self.place_factors = model.user_factors, model.item_factors
        return self

    def scores(self, users: np.ndarray) -> np.ndarray:
        return super().scores(users) + self.prior
