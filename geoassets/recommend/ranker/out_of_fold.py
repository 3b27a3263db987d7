"""Out-of-fold training data for the ranker. Features are computed from other users, so that labels do not leak."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from geoassets.common.parallelism import map_in_threads
from geoassets.common.softmax import RankingBatch, stack_features
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.ranker.candidates import CandidatePool
from geoassets.recommend.ranker.context import compute_log_lifts
from geoassets.recommend.ranker.examples import TrainingExamples
from geoassets.recommend.ranker.features import FeatureExtractor

_SMALL_CITY_VISIT_COUNT = 20_000
_TOTAL_CANDIDATE_BUDGET, _MIN_CANDIDATES_PER_EXAMPLE = 1_200_000, 16
_EXAMPLE_BATCH_SIZE = 500


class OutOfFoldData(NamedTuple):
    """Training examples as ranking batches with out-of-fold features."""

    ranking_batch: RankingBatch
    context_batch: RankingBatch
    """The candidates of `ranking_batch`, with the next visit's context log lifts as features and its place as label."""
    users: np.ndarray
    feature_names: list[str]
    coverage: float
    """The weighted fraction of the labels that were among the candidates."""


def build_out_of_fold_data(
    dataset: Dataset,
    example_sets: Mapping[str, TrainingExamples],
    build_features: Callable[[Dataset], FeatureExtractor],
    context_codes: Mapping[str, np.ndarray],
) -> dict[str, OutOfFoldData]:
    """Return the out-of-fold data of each non-empty set in `example_sets`.

    `build_features` makes a fold's feature extractor, and `context_codes` is the result of `encode_visit_contexts`.
    """
    if not example_sets:
        return {}
    fold_count = 8 if len(dataset.users) < _SMALL_CITY_VISIT_COUNT else 4
    parts: dict[str, list[OutOfFoldData]] = {name: [] for name in example_sets}
    for fold_index in range(fold_count):
        is_training = dataset.users % fold_count != fold_index
        training_dataset = dataset.select_core_columns().filter_visits(is_training)
        feature_extractor = build_features(training_dataset)
        lifts = [
            (compute_log_lifts(training_dataset, codes[is_training], name), codes)
            for name, codes in context_codes.items()
        ]
        fold = _Fold(
            feature_extractor,
            CandidatePool.from_shares(feature_extractor.popularity_shares, training_dataset.visitors > 0),
            lifts,
        )
        for name, example_set in example_sets.items():
            rows = np.flatnonzero(example_set.users % fold_count == fold_index)
            candidate_count = _TOTAL_CANDIDATE_BUDGET // max(len(example_set), 1)
            batches = (
                example_set[rows[start : start + _EXAMPLE_BATCH_SIZE]]
                for start in range(0, len(rows), _EXAMPLE_BATCH_SIZE)
            )
            parts[name] += map_in_threads(
                partial(fold.build_training_data, max(candidate_count, _MIN_CANDIDATES_PER_EXAMPLE)), batches
            )
        del feature_extractor, fold  # Otherwise the links of two folds would be in memory together.
    return {
        name: _concatenate_parts(parts.pop(name), example_set)
        for name, example_set in example_sets.items()
        if len(example_set)
    }


def _concatenate_parts(parts: list[OutOfFoldData], examples: TrainingExamples) -> OutOfFoldData:
    ranking_batches, context_batches, users, feature_names, retrieved_weights = map(list, zip(*parts, strict=True))
    coverage = sum(retrieved_weights) / (examples.weights @ examples.label_counts)
    return OutOfFoldData(
        RankingBatch.concatenate(ranking_batches),
        RankingBatch.concatenate(context_batches),
        np.concatenate(users),
        feature_names[0],
        coverage,
    )


@dataclass(frozen=True)
class _Fold:
    features: FeatureExtractor
    pool: CandidatePool
    lifts: list[tuple[np.ndarray, np.ndarray]]
    """For each context, its table of log lifts and each visit's code."""

    def build_training_data(self, candidate_count: int, examples: TrainingExamples) -> OutOfFoldData:
        """Return the data of the `examples` that have a label among their candidates.

        The result's `coverage` is the summed weight of those labels, not yet a fraction.
        """
        candidates = self.features.retrieve_candidates(examples.histories, self.pool)
        labels = examples.compute_labels(candidates)
        retrieved_rows = np.flatnonzero(labels.any(axis=1))
        retrieved_weight = labels.sum()
        examples, candidates, labels = examples[retrieved_rows], candidates[retrieved_rows], labels[retrieved_rows]
        features, query_features = (
            self.features.compute_features(examples.histories, candidates),
            self.features.compute_query_features(examples.histories),
        )
        if candidate_count < candidates.shape[1]:
            # Negative sampling: labels fill up to half of `candidate_count`, and random candidates the rest.
            is_kept_label = (labels > 0) & (np.cumsum(labels > 0, axis=1) <= candidate_count // 2)
            noise = np.random.default_rng(examples.end_indices[:1]).random(labels.shape)
            priorities = noise + (candidates >= 0) + 2 * is_kept_label
            columns = np.argpartition(-priorities, candidate_count, axis=1)[:, :candidate_count]
            take_sample = partial(np.take_along_axis, indices=columns, axis=1)
            features = {name: take_sample(feature) for name, feature in features.items()}
            candidates = take_sample(candidates)
            labels = take_sample(labels)
        lifts = np.stack(
            [log_lifts[candidates, codes[examples.next_visit_indices, None]] for log_lifts, codes in self.lifts], axis=1
        )
        is_next_place = candidates == examples.timeline.places[examples.next_visit_indices, None]
        return OutOfFoldData(
            RankingBatch(stack_features(features), query_features, candidates >= 0, labels),
            RankingBatch(lifts, query_features[:, :1], candidates >= 0, is_next_place.astype(np.float32)),
            examples.users,
            list(features),
            retrieved_weight,
        )
