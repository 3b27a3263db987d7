"""Weighted matrix factorization (Hu, Koren and Volinsky, 2008), using the `implicit` library."""

from typing import Self

import numpy as np

from geoassets.common.blas import limit_blas_threads
from geoassets.recommend.als import compute_extra_confidence
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import FactorModel, Parameters, grid

ALS_SWEEP_COUNT = 10


class Wmf(FactorModel):
    """Matrix factorization in which the confidence of a pair grows with its visit count."""

    name = "wmf"
    scores_new_places = False
    is_thread_safe = True

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return grid(confidence=(1, 4), shrinkage=(0.4, 0.25, 0.3, 0.35, 0.5, 0.7))

    def fit(self, data: Dataset) -> Self:
        from implicit.cpu.als import AlternatingLeastSquares

        dimensions = self.dimensions
        self.user_factors, self.place_factors = (
            np.zeros((row_count, dimensions), np.float32) for row_count in data.shape
        )
        self.regularization = compute_regularization(self.parameters, data)
        if data.counts.nnz:
            with limit_blas_threads():
                model = AlternatingLeastSquares(
                    dimensions,
                    self.regularization,
                    iterations=ALS_SWEEP_COUNT,
                    random_state=self.seed,
                    num_threads=1 if data.counts.nnz < 50_000 else 0,
                )
                model.fit(
                    data.visited + compute_extra_confidence(data.counts, self.parameters["confidence"]),
                    show_progress=False,
                )
            self.user_factors, self.place_factors = model.user_factors, model.item_factors
        return self


def compute_regularization(parameters: Parameters, dataset: Dataset) -> float:
    """Return the L2 penalty λ2. With a `shrinkage` near 1, only the strongest component, popularity, remains."""
    return parameters["shrinkage"] * dataset.spectral_scale * (1 + 0.5 * parameters["confidence"])
