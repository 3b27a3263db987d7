"""A linear softmax ranker with query-dependent weights, used by the default recommender and the default planner.

A candidate's logit is `features · (query_features @ weights)`. The first query feature is always 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from geoassets.common.jit import jit_compile


@dataclass(frozen=True)
class RankingBatch:
    """A batch of ranking queries, each with the same number of candidates."""

    features: np.ndarray
    """Candidate features, of shape (queries, features, candidates)."""
    query_features: np.ndarray
    """Features of the query itself, such as its length, of shape (queries, query features)."""
    mask: np.ndarray
    """A mask of shape (queries, candidates); False for a candidate that could not have been chosen."""
    target_weights: np.ndarray
    """Target weights in the loss, of shape (queries, candidates); 0 for a candidate that was not chosen."""

    def __getitem__(self, queries: np.ndarray | slice) -> "RankingBatch":
        return RankingBatch(
            self.features[queries], self.query_features[queries], self.mask[queries], self.target_weights[queries]
        )

    @classmethod
    def concatenate(cls, batches: list["RankingBatch"]) -> "RankingBatch":
        """Return `batches` concatenated along the query axis."""
        return cls(*(np.concatenate([getattr(batch, name) for batch in batches]) for name in cls.__dataclass_fields__))


def stack_features(features: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return a (queries, features, candidates) array from `features`, each of shape (queries, candidates)."""
    return np.stack(list(features.values()), axis=1, dtype=np.float32)


def compute_logits(features: np.ndarray, query_features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (queries, candidates) logits for `weights` of shape (query features, features).

    `features` and `query_features` have the shapes given in `RankingBatch`.
    """
    return ((query_features @ weights).astype(np.float32)[:, None, :] @ features)[:, 0]


def compute_log_sum_exp(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the log-sum-exp of each row's `scores` where `mask` is true, with shape (rows, 1); 0 if it never is."""
    masked_scores = np.where(mask, scores, -np.inf)
    max_score = np.where(mask.any(axis=1), masked_scores.max(axis=1, initial=-np.inf), 0)[:, None]
    return max_score + np.log(np.maximum(np.exp(masked_scores - max_score).sum(axis=1, keepdims=True), 1))


def compute_softmax(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the softmax of each row of `scores` where `mask` is true; the other entries have probability 0."""
    return np.exp(np.minimum(scores - compute_log_sum_exp(scores, mask), 0)) * mask


def fit_softmax(
    batch: RankingBatch, penalty: float, interaction_penalty_factor: float, prior: ArrayLike = 0
) -> np.ndarray:
    """Return the (query features, features) weights that minimise the cross-entropy of `batch` plus an L2 penalty.

    `penalty` applies to the standardised weights, and is multiplied by `interaction_penalty_factor` for all rows but
    the first. The first row, of the constant query feature, is shrunk towards `prior`, and the others towards 0.
    """
    from scipy.linalg import solve_triangular
    from scipy.optimize import minimize

    features = np.ascontiguousarray(batch.features, dtype=np.float32)
    query_features = batch.query_features.astype(np.float64)
    target_weights = batch.target_weights.astype(np.float32)
    weight_shape = query_features.shape[1], features.shape[1]
    target_mass = target_weights.sum(axis=1, dtype=np.float64)
    prior_weights = np.zeros(weight_shape, dtype=np.float32)
    prior_weights[0] = prior
    if not target_mass.any():
        return prior_weights
    stride = 1 + len(features) // 500
    covariance = _compute_within_query_covariance(features[::stride], batch.mask[::stride])
    variance = np.diag(covariance)
    query_feature_scales = [1] + [interaction_penalty_factor] * (weight_shape[0] - 1)
    feature_scales = np.where(variance > 1e-9, variance, 1e6)
    ridge_coefficients = penalty * np.outer(query_feature_scales, feature_scales).ravel()
    # Preconditioning with the Hessian at zero cuts the number of iterations to a tenth.
    hessian = np.kron(query_features.T @ (query_features * target_mass[:, None]), covariance) + np.diag(
        ridge_coefficients
    )
    cholesky_factor = np.linalg.cholesky(hessian)
    preconditioner = solve_triangular(cholesky_factor, np.eye(len(cholesky_factor)), lower=True).T

    def compute_loss_and_gradient(whitened_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = preconditioner @ whitened_weights
        query_weights = (query_features @ (prior_weights + weights.reshape(weight_shape))).astype(np.float32)
        loss, gradients = _compute_cross_entropy(features, query_weights, batch.mask, target_weights)
        return loss + ridge_coefficients @ weights**2 / 2, preconditioner.T @ (
            (query_features.T @ gradients).ravel() + ridge_coefficients * weights
        )

    options = {"maxiter": 60, "ftol": 1e-6}
    solution = minimize(
        compute_loss_and_gradient, np.zeros(len(cholesky_factor)), jac=True, method="L-BFGS-B", options=options
    ).x
    return (prior_weights + (preconditioner @ solution).reshape(weight_shape)).astype(np.float32)


def _compute_within_query_covariance(features: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the mean within-query covariance of `features`; an offset common to a query's candidates cancels."""
    candidate_weights = mask / np.maximum(mask.sum(axis=1, keepdims=True), 1)
    centred = (features - features @ candidate_weights[:, :, None]) * np.sqrt(candidate_weights)[:, None, :]
    return (centred @ centred.transpose(0, 2, 1)).mean(axis=0)


@jit_compile(fastmath=True)
def _compute_cross_entropy(
    features: np.ndarray, weights: np.ndarray, mask: np.ndarray, target_weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the loss, and its gradient with respect to each query's `weights`."""
    query_count, feature_count, candidate_count = features.shape
    gradients = np.zeros((query_count, feature_count))
    scores = np.empty(candidate_count, dtype=np.float32)
    loss = 0.0
    for query in range(query_count):
        scores[:] = 0
        for feature in range(feature_count):
            for candidate in range(candidate_count):
                scores[candidate] += weights[query, feature] * features[query, feature, candidate]
        max_score = -1e30
        target_mass = 0.0
        exp_sum = 1e-30
        for candidate in range(candidate_count):
            if mask[query, candidate]:
                max_score = max(max_score, scores[candidate])
                target_mass += target_weights[query, candidate]
                loss -= target_weights[query, candidate] * scores[candidate]
        for candidate in range(candidate_count):
            scores[candidate] = np.exp(scores[candidate] - max_score) if mask[query, candidate] else 0
            exp_sum += scores[candidate]
        loss += target_mass * (max_score + np.log(exp_sum))
        for candidate in range(candidate_count):
            scores[candidate] = (
                scores[candidate] * target_mass / exp_sum - target_weights[query, candidate] * mask[query, candidate]
            )
        for feature in range(feature_count):
            gradient = np.float32(0)
            for candidate in range(candidate_count):
                gradient += scores[candidate] * features[query, feature, candidate]
            gradients[query, feature] = gradient
    return loss, gradients
