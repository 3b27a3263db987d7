"""VPOI (Wang et al., 2017), reimplemented: weighted factorization, plus the likelihood of each picture."""

from typing import Self

import numpy as np
from scipy.special import expit

from geoassets.common.arrays import normalise_rows, project_onto_principal_components
from geoassets.common.encoding import find_string_indices
from geoassets.recommend.als import AlsObjective, compute_extra_confidence, solve_rows
from geoassets.recommend.caching import cache_per_dataset
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import FactorModel, Parameters, grid
from geoassets.recommend.methods.wmf import compute_regularization

_SWEEP_COUNT = 15
_PROJECTION_STEP_COUNT = 3
_NEGATIVE_SAMPLE_COUNT = 5


class Vpoi(FactorModel):
    """A picture x belongs to a place or user with factors f with probability σ(f · Qx), with negative sampling.

    Each sweep updates the two projections Q, and then solves for the factors under a quadratic bound on that
    likelihood.
    """

    name = "vpoi"
    needs_pictures = True

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return grid(confidence=[2], shrinkage=(0.35, 0.25), pictures=(0.1, 0.02, 0.5), map_penalty=(0.03, 0.3))

    def fit(self, data: Dataset) -> Self:
        content = data.content
        rng = np.random.default_rng(self.seed)
        pictures = _compute_picture_components(data)
        ridge = compute_regularization(self.parameters, data)
        picture_weight = self.parameters["pictures"] * ridge
        owners = find_string_indices(content.picture_user_ids, data.user_ids), content.picture_place_indices
        likelihoods = [
            _PictureLikelihood(pictures, rows, owner_count, self.dimensions)
            for rows, owner_count in zip(owners, data.shape, strict=True)
        ]
        objective = AlsObjective(compute_extra_confidence(data.counts, self.parameters["confidence"]), ridge)
        user_factors, place_factors = objective.fit_factors(self.dimensions, 3, self.seed)
        confidence_by_place = objective.extra_confidence.T.tocsr()
        has_visits = data.counts.getnnz(axis=1) > 0, data.visitors > 0
        for _ in range(_SWEEP_COUNT):
            curvature, linear_term = likelihoods[0].update_bound(
                user_factors, has_visits[0], self.parameters["map_penalty"], rng
            )
            user_factors = solve_rows(
                objective.extra_confidence,
                place_factors,
                ridge + picture_weight * curvature,
                picture_weight * linear_term,
            )
            curvature, linear_term = likelihoods[1].update_bound(
                place_factors, has_visits[1], self.parameters["map_penalty"], rng
            )
            place_factors = solve_rows(
                confidence_by_place, user_factors, ridge + picture_weight * curvature, picture_weight * linear_term
            )
        # A place without visits gets the factors that best explain its pictures.
        self.user_factors = user_factors
        self.place_factors = np.where(
            has_visits[1][:, None], place_factors, likelihoods[1].estimate_factors(place_factors, has_visits[1])
        )
        return self


@cache_per_dataset
def _compute_picture_components(dataset: Dataset) -> np.ndarray:
    return project_onto_principal_components(normalise_rows(dataset.content.picture_features))


class _PictureLikelihood:
    """The likelihood of the pictures given the factors of their owners, which are either users or places."""

    def __init__(self, pictures: np.ndarray, owners: np.ndarray, owner_count: int, dimensions: int) -> None:
        """Store `pictures` (a row of features each) and `owners` (each picture's owner index, or -1)."""
        self.all_pictures = pictures
        self.pictures = pictures[owners >= 0]
        self.owners = owners[owners >= 0]
        self.counts = np.bincount(self.owners, minlength=owner_count)
        # The features are principal components, so the first has the largest variance.
        self.curvature_bound = max(1.0, float((pictures[:, 0] ** 2).mean()) * pictures.shape[1])
        self.projection = np.zeros((pictures.shape[1], dimensions))

    def update_bound(
        self, factors: np.ndarray, has_visits: np.ndarray, penalty: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Update the projection, and return each owner's curvature and linear term under the quadratic bound."""
        is_training = has_visits[self.owners]
        if not is_training.any():
            return np.zeros(len(factors)), np.zeros_like(factors)
        owners, positives = self.owners[is_training], self.pictures[is_training]
        negatives = self.all_pictures[
            rng.integers(len(self.all_pictures), size=(len(positives), _NEGATIVE_SAMPLE_COUNT))
        ]
        scale = np.sqrt((factors[owners] ** 2).sum(axis=1).mean()) + 1e-9
        scaled_factors = factors[owners] / scale
        curvature = scaled_factors.T @ scaled_factors / (2 * positives.shape[1]) + penalty * len(
            positives
        ) / positives.shape[1] * np.eye(scaled_factors.shape[1])
        for _ in range(_PROJECTION_STEP_COUNT):
            picture_gradients = self._compute_gradient(positives, negatives, scaled_factors)
            gradient = (
                picture_gradients.T @ scaled_factors - penalty * len(positives) / positives.shape[1] * self.projection
            )
            self.projection = self.projection + np.linalg.solve(curvature, gradient.T).T / self.curvature_bound
        factor_gradients, factor_curvatures = np.zeros_like(factors), np.zeros(len(factors))
        np.add.at(
            factor_gradients,
            owners,
            self._compute_gradient(positives, negatives, scaled_factors) @ self.projection * scale,
        )
        np.add.at(factor_curvatures, owners, ((positives @ self.projection) ** 2).sum(axis=1) / 2)
        return factor_curvatures, factor_curvatures[:, None] * factors + factor_gradients

    def _compute_gradient(self, positives: np.ndarray, negatives: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Return the gradient of the log-likelihood with respect to Qᵀf, for each picture."""
        projected_factors = factors @ self.projection.T
        positive_term = expit(-(positives * projected_factors).sum(axis=1))[:, None] * positives
        return positive_term - (expit(negatives @ projected_factors[:, :, None]) * negatives).mean(axis=1)

    def estimate_factors(self, factors: np.ndarray, has_visits: np.ndarray) -> np.ndarray:
        """Return the mean `factors` plus a gradient step per owner; mean and step size use owners with `has_visits`."""
        gradients = np.zeros_like(factors)
        np.add.at(gradients, self.owners, self.pictures @ self.projection / self.counts[self.owners, None])
        mean = factors[has_visits].mean(axis=0)
        step_size = (gradients * (factors - mean))[has_visits].sum() / max((gradients[has_visits] ** 2).sum(), 1e-12)
        return mean + step_size * gradients
