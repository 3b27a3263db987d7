"""Training of the ranker for places with visits.

It has two models: `continuing`, for a user who continues from their last visit, and `returning`, for one who returns at
a later date.
"""

from dataclasses import dataclass, field

import numpy as np

from geoassets.common.arrays import add_key_prefix, find_top_column_indices
from geoassets.common.geo import find_nearest_neighbours
from geoassets.common.parallelism import map_in_threads
from geoassets.common.softmax import RankingBatch, compute_logits, fit_softmax
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.ranker.context import (
    RANKER_CONTEXT_VALUES,
    compute_log_lifts,
    encode_visit_contexts,
    fit_context_weights,
)
from geoassets.recommend.ranker.distances import compute_city_scale_km, scale_points
from geoassets.recommend.ranker.examples import TrainingExamples
from geoassets.recommend.ranker.features import FeatureExtractor
from geoassets.recommend.ranker.network import compute_model_logits, fit_network
from geoassets.recommend.ranker.out_of_fold import OutOfFoldData, build_out_of_fold_data
from geoassets.recommend.ranker.statistics import compute_place_statistics
from geoassets.recommend.validation.metrics import compute_ndcg

RANKER_L2_PENALTIES = {"continuing": 35.0, "returning": 80.0}
"""The L2 penalty of each model's linear weights."""
_QUERY_FEATURE_PENALTY = 8.0
_PRIOR_WEIGHTS: dict[str, dict[str, float]] = {
    "continuing": {"popularity": 1, "nearness_to_last": 0.5},
    "returning": {"popularity": 1},
}
"""Each model's prior feature weights, which dominate when there are few examples."""
_NEIGHBOUR_COUNT = 32
_MIN_USERS = 15
_MIN_NETWORK_EXAMPLES = 2500
_MAX_LINEAR_EXAMPLES = 10_000
_VALIDATION_FOLD_COUNT = 3


@dataclass(frozen=True)
class FittedRanker:
    """The stored arrays of a fitted ranker, and its validation results."""

    arrays: dict[str, np.ndarray]
    """The place statistics, and the models if they beat popularity."""
    validation_ndcg: float | None = None
    popularity_ndcg: float | None = None
    context_weights: dict[str, float] = field(default_factory=lambda: dict.fromkeys(RANKER_CONTEXT_VALUES, 0.0))

    @property
    def beats_popularity(self) -> bool:
        """Whether the ranker beat popularity in cross-validation, so that its models are stored."""
        return "continuing/linear" in self.arrays


def fit_ranker(dataset: Dataset, examples: TrainingExamples, trip_gap_hours: float, seed: int) -> FittedRanker:
    """Return the ranker fitted to `dataset`. Cross-validation over users decides whether it beats popularity.

    `examples` come from `TrainingExamples.from_visit_cutoffs`, and `trip_gap_hours` separates trips.
    """
    points = dataset.content.points
    points_and_neighbours = (
        scale_points(points, points, compute_city_scale_km(dataset)),
        find_nearest_neighbours(points, points, _NEIGHBOUR_COUNT + 1),
    )

    def build_features(fold_dataset: Dataset) -> FeatureExtractor:
        return FeatureExtractor(compute_place_statistics(fold_dataset, trip_gap_hours, *points_and_neighbours))

    build_returning_examples = (
        TrainingExamples.from_date_cutoffs if dataset.visits["time"].count() else TrainingExamples.from_grid_cells
    )
    example_sets = {"continuing": examples, "returning": build_returning_examples(dataset, examples.timeline, seed)}
    context_codes = encode_visit_contexts(dataset)
    example_sets = {name: subset for name, subset in example_sets.items() if _has_enough_users(subset.users)}
    training_data = build_out_of_fold_data(dataset, example_sets, build_features, context_codes)
    training_data = {name: subset for name, subset in training_data.items() if _has_enough_users(subset.users)}
    arrays = add_key_prefix("statistics", build_features(dataset).statistics)
    if "continuing" not in training_data:
        return FittedRanker(arrays)
    continuing_data = training_data["continuing"]
    validation_ndcg, popularity_ndcg = _cross_validate(continuing_data)
    scores = continuing_data.ranking_batch.features[:, continuing_data.feature_names.index("popularity")]
    if validation_ndcg > popularity_ndcg:
        models = dict(
            zip(
                training_data,
                map_in_threads(lambda name: _fit_model(name, training_data[name], seed), training_data),
                strict=True,
            )
        )
        scores = compute_model_logits(
            continuing_data.ranking_batch.features, continuing_data.ranking_batch.query_features, models["continuing"]
        )
        for name, model in models.items():
            arrays |= add_key_prefix(name, model | {"coverage": np.array([training_data[name].coverage])})
    context_weights = dict(
        zip(
            RANKER_CONTEXT_VALUES,
            fit_context_weights(continuing_data.context_batch, scores, continuing_data.users).tolist(),
            strict=True,
        )
    )
    for name, codes in context_codes.items():
        if context_weights[name]:
            arrays[f"context/{name}"] = context_weights[name] * compute_log_lifts(dataset, codes, name)
    return FittedRanker(arrays, validation_ndcg, popularity_ndcg, context_weights)


def _has_enough_users(users: np.ndarray) -> bool:
    return int(np.count_nonzero(np.bincount(users))) >= _MIN_USERS


def _fit_model(model_name: str, training_data: OutOfFoldData, seed: int) -> dict[str, np.ndarray]:
    batch = training_data.ranking_batch
    model = {
        "linear": _fit_linear_weights(model_name, batch[_get_sample_slice(training_data)], training_data.feature_names)
    }
    if len(training_data.users) >= _MIN_NETWORK_EXAMPLES:
        model |= fit_network(batch, compute_logits(batch.features, batch.query_features, model["linear"]), seed)
    return model


def _get_sample_slice(training_data: OutOfFoldData) -> slice:
    return slice(None, None, 1 + len(training_data.users) // _MAX_LINEAR_EXAMPLES)


def _fit_linear_weights(model_name: str, batch: RankingBatch, feature_names: list[str]) -> np.ndarray:
    prior = [_PRIOR_WEIGHTS[model_name].get(feature, 0) for feature in feature_names]
    return fit_softmax(batch, RANKER_L2_PENALTIES[model_name], _QUERY_FEATURE_PENALTY, prior)


def _cross_validate(training_data: OutOfFoldData) -> tuple[float, float]:
    """Return the cross-validated nDCG@10 of the linear model, and the nDCG@10 of popularity."""
    batch = training_data.ranking_batch[_get_sample_slice(training_data)]
    folds = (
        np.unique(training_data.users[_get_sample_slice(training_data)], return_inverse=True)[1]
        % _VALIDATION_FOLD_COUNT
    )
    scores = np.empty(batch.mask.shape)

    def score_fold(fold: int) -> None:
        weights = _fit_linear_weights("continuing", batch[folds != fold], training_data.feature_names)
        test_batch = batch[folds == fold]
        scores[folds == fold] = compute_logits(test_batch.features, test_batch.query_features, weights)

    map_in_threads(score_fold, range(_VALIDATION_FOLD_COUNT))
    return _compute_mean_ndcg(scores, batch), _compute_mean_ndcg(
        batch.features[:, training_data.feature_names.index("popularity")], batch
    )


def _compute_mean_ndcg(scores: np.ndarray, batch: RankingBatch) -> float:
    top_indices = find_top_column_indices(np.where(batch.mask, scores, -np.inf), 10)
    is_relevant = batch.target_weights > 0
    example_ndcgs = compute_ndcg(
        np.take_along_axis(is_relevant, top_indices, 1), np.maximum(is_relevant.sum(axis=1), 1), 10
    )
    return float(example_ndcgs @ batch.target_weights.sum(axis=1) / max(batch.target_weights.sum(), 1e-12))
