"""VPMF (Zhao et al., 2017), reimplemented: place factors are regularised towards those of visual neighbours."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy import sparse

from geoassets.common.arrays import find_top_column_indices
from geoassets.recommend.als import AlsObjective, compute_extra_confidence
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import FactorModel, Parameters, grid
from geoassets.recommend.methods.wmf import ALS_SWEEP_COUNT, compute_regularization


class Vpmf(FactorModel):
    """Weighted matrix factorization with a penalty on a place's distance from its visual neighbours' weighted mean."""

    name = "vpmf"
    needs_pictures = True

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return grid(confidence=[2], shrinkage=(0.35, 0.25), pull=(0.05, 0.3), neighbours=(10, 4, 25))

    def fit(self, data: Dataset) -> Self:
        ridge = compute_regularization(self.parameters, data)
        neighbours, weights = _find_visual_neighbours(data, int(self.parameters["neighbours"]))
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
        averaging_matrix = sparse.csr_matrix(
            (weights.ravel(), neighbours.ravel(), neighbours.shape[1] * np.arange(len(neighbours) + 1)),
            (data.shape[1],) * 2,
        )
        anchor_weights = self.parameters["pull"] * ridge * np.sign(weights.sum(axis=1))
        objective = AlsObjective(
            compute_extra_confidence(data.counts, self.parameters["confidence"]), ridge, anchor_weights=anchor_weights
        )
        user_factors, place_factors = objective.fit_factors(self.dimensions, 1, self.seed)
        for _ in range(ALS_SWEEP_COUNT):
            user_factors, place_factors = replace(objective, anchors=averaging_matrix @ place_factors).run_sweep(
                user_factors, place_factors
            )
        self.user_factors = user_factors
        self.place_factors = np.where((data.visitors > 0)[:, None], place_factors, averaging_matrix @ place_factors)
        return self


def _find_visual_neighbours(dataset: Dataset, neighbour_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each place's `neighbour_count` visited places with the most similar pictures, and the similarities."""
    content = dataset.content
    picture_means = content.compute_centred_picture_means(content)
    eligible_places = np.flatnonzero(content.has_pictures & (dataset.visitors > 0))
    neighbours, weights = (
        np.zeros((len(picture_means), min(neighbour_count, len(eligible_places))), dtype)
        for dtype in (np.int64, np.float32)
    )
    for rows in np.array_split(np.flatnonzero(content.has_pictures), 1 + len(eligible_places) // 500):
        similarities = picture_means[rows] @ picture_means[eligible_places].T * (rows[:, None] != eligible_places)
        top_indices = find_top_column_indices(similarities, neighbour_count)
        neighbours[rows], weights[rows] = (
            eligible_places[top_indices],
            np.take_along_axis(similarities, top_indices, 1).clip(min=0),
        )
    return neighbours, weights
