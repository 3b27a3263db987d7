"""Candidate retrieval and scoring with a fitted model.

A known place is a row of `pois`, and a new place a row of `new_pois`. Cold-start places are the new places and the
known places without visits. The ranker mixes two models: `continuing`, for a user who continues a trip, and
`returning`, for one who starts a new trip. CNNMF is the matrix factorization with picture features.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geoassets.common.arrays import extract_prefixed_arrays, find_top_column_indices
from geoassets.common.softmax import compute_softmax, stack_features
from geoassets.recommend.cold_start.ranker import ColdStartPlaces, ColdStartRanker
from geoassets.recommend.content import PlaceContent
from geoassets.recommend.folding_in import PlaceFactors
from geoassets.recommend.ranker.candidates import MAX_CANDIDATES, CandidatePool, retrieve_from_pool
from geoassets.recommend.ranker.features import FeatureExtractor
from geoassets.recommend.ranker.histories import Histories
from geoassets.recommend.ranker.network import compute_model_logits

_MIN_RETURNING_WEIGHT, _HALF_DECAY_VISIT_COUNT = 0.15, 3.5
"""The returning model's weight decays from 1 to `_MIN_RETURNING_WEIGHT` as a history grows.

The weight is halfway between the two values at `_HALF_DECAY_VISIT_COUNT` visits.
"""


class Candidates(NamedTuple):
    """Candidates among the known and the cold-start places. Each array is histories × candidates, padded with -1."""

    known_indices: np.ndarray
    cold_start_groups: list[tuple[ColdStartPlaces, np.ndarray]]

    @property
    def places(self) -> np.ndarray:
        """The catalogue indices of all candidates, concatenated by column."""
        return np.hstack(
            [
                self.known_indices,
                *(
                    np.where(rows < 0, -1, cold_places.catalogue_indices[rows])
                    for cold_places, rows in self.cold_start_groups
                ),
            ]
        )

    def repeat_rows(self, repeat_count: int) -> "Candidates":
        """Return the candidates with each row repeated `repeat_count` times."""
        return Candidates(
            self.known_indices.repeat(repeat_count, 0),
            [(cold_places, rows.repeat(repeat_count, 0)) for cold_places, rows in self.cold_start_groups],
        )


@dataclass(frozen=True)
class Scorer:
    """The inference side of a fitted model.

    With the methods `default` and `popularity`, a score is the probability that a place is the user's next first visit.
    """

    arrays: Mapping[str, np.ndarray]
    known_content: PlaceContent
    method: str = "default"

    @cached_property
    def feature_extractor(self) -> FeatureExtractor:
        """The ranker's feature extractor, for places with visits."""
        return FeatureExtractor(extract_prefixed_arrays(self.arrays, "statistics"))

    @cached_property
    def place_factors(self) -> PlaceFactors:
        """The CNNMF place factors."""
        return PlaceFactors(**extract_prefixed_arrays(self.arrays, "cnnmf"))

    @cached_property
    def cold_start_ranker(self) -> ColdStartRanker:
        """The ranker for places without visits."""
        return ColdStartRanker(extract_prefixed_arrays(self.arrays, "cold"), self.known_content, self.place_factors)

    @cached_property
    def _ranker_models(self) -> list[dict[str, np.ndarray]]:
        models = (extract_prefixed_arrays(self.arrays, name) for name in ("continuing", "returning"))
        return [model for model in models if model and self.method == "default"]

    @property
    def trip_gap_hours(self) -> float:
        """The gap in hours between two visits above which a new trip starts, as set during training."""
        return float(self.arrays["gap_hours"].item())

    @cached_property
    def unvisited_place_groups(self) -> list[ColdStartPlaces]:
        """One group of the known places without visits; no group if there are none or `method` is not "default"."""
        rows = np.flatnonzero(self.arrays["visitors"] == 0)
        return [self.cold_start_ranker.prepare_unvisited_places(rows)] if len(rows) and self.method == "default" else []

    def build_pool(
        self, place_weights: np.ndarray, max_size: int | None = None, shares: np.ndarray | None = None
    ) -> CandidatePool:
        """Return the candidate pool of the known places, excluding `unvisited_place_groups`.

        `place_weights` has one value per known place; any further values, for new places, are ignored. `shares`
        overrides the popularity shares, and `max_size` limits the length of the pool's `popularity_order`.
        """
        visitor_counts = self.arrays["visitors"]
        place_weights = place_weights[: len(visitor_counts)] * ((visitor_counts > 0) | (self.method != "default"))
        return CandidatePool.from_shares(
            self.feature_extractor.popularity_shares if shares is None else shares, place_weights, max_size
        )

    def retrieve_candidates(
        self,
        histories: Histories,
        pool: CandidatePool,
        cold_start_groups: Sequence[ColdStartPlaces],
        place_weights: np.ndarray,
        candidate_count: int = 0,
    ) -> Candidates:
        """Return at least `candidate_count` candidates per history and group, if that many have a nonzero weight."""
        candidate_count = max(candidate_count, MAX_CANDIDATES)
        links = self.feature_extractor.links
        if self.method == "cnnmf" and len(histories.places):
            scores = self.place_factors.fold_in_users(histories) @ self.place_factors.factors.T
            scores = np.where(pool.weights > 0, apply_score_multipliers(scores, pool.weights.clip(1e-9)), -np.inf)
            scores[histories.to_matrix(histories.visit_counts).nonzero()] = -np.inf
            known_indices = find_top_column_indices(scores, candidate_count)
            known_indices[np.take_along_axis(scores, known_indices, 1) == -np.inf] = -1
        elif self._ranker_models:
            known_indices = self.feature_extractor.retrieve_candidates(histories, pool, candidate_count)
        else:
            known_indices = retrieve_from_pool(
                histories, links.targets[:, :0].copy(), links.strengths[:, :0].copy(), pool, candidate_count
            )
        return Candidates(
            known_indices,
            [
                (cold_places, cold_places.retrieve_candidates(histories, place_weights, candidate_count))
                for cold_places in cold_start_groups
            ],
        )

    def score_candidates(
        self,
        histories: Histories,
        candidates: Candidates,
        pool: CandidatePool,
        new_trip_probability: float | None = None,
    ) -> np.ndarray:
        """Return the scores of `candidates.places`. An empty history is scored by the popularity in `pool`.

        `new_trip_probability` is the probability that the users start a new trip, if known.
        """
        known_indices = candidates.known_indices
        is_empty_history = (histories.total_visit_counts == 0)[:, None]
        if self.method == "cnnmf" and not is_empty_history.all():
            scores = _compute_dot_products(
                self.place_factors.fold_in_users(histories), self.place_factors.factors, known_indices
            )
        else:
            unvisited_share = 1 - histories.sum_per_history(pool.popularity_shares[histories.places])
            scores = pool.popularity_shares[known_indices] / unvisited_share[:, None].clip(1e-9)
        if self._ranker_models and not is_empty_history.all():
            scores = np.where(
                is_empty_history,
                scores,
                self._compute_ranker_probabilities(histories, known_indices, new_trip_probability),
            )
        return np.hstack(
            [np.where(known_indices < 0, -np.inf, scores), self.score_cold_start_candidates(histories, candidates)],
            dtype=np.float32,
        )

    def score_cold_start_candidates(self, histories: Histories, candidates: Candidates) -> np.ndarray:
        """Return the scores of the candidates without visits, as histories × cold-start candidates."""
        score_blocks = [np.zeros((len(histories), 0), dtype=np.float32)]
        if not candidates.cold_start_groups:
            return score_blocks[0]
        user_factors = self.place_factors.fold_in_users(histories)
        uses_dot_products = self.method == "cnnmf" and histories.total_visit_counts.any()
        log_partition = self.cold_start_ranker.compute_log_partition(
            histories, user_factors, candidates.known_indices[:, :MAX_CANDIDATES]
        )
        for cold_places, rows in candidates.cold_start_groups:
            if uses_dot_products:
                scores = _compute_dot_products(user_factors, cold_places.estimates.factors, rows)
            else:
                scores = self.cold_start_ranker.compute_probabilities(
                    histories, user_factors, cold_places, rows, log_partition
                )
            score_blocks.append(
                np.where(rows < 0, -np.inf, apply_score_multipliers(scores, cold_places.score_multipliers[rows]))
            )
        return np.hstack(score_blocks, dtype=np.float32)

    def _compute_ranker_probabilities(
        self, histories: Histories, candidates: np.ndarray, new_trip_probability: float | None
    ) -> np.ndarray:
        """Return the mixture of the continuing and the returning model's probabilities.

        Without `new_trip_probability`, the returning model has more weight the shorter the history, since a short
        history is weak evidence of a trip in progress.
        """
        top_candidates = np.ascontiguousarray(candidates[:, :MAX_CANDIDATES])
        features, query_features = (
            stack_features(self.feature_extractor.compute_features(histories, top_candidates)),
            self.feature_extractor.compute_query_features(histories),
        )
        covers_all_places = len(self.feature_extractor.popularity_shares) <= MAX_CANDIDATES
        probabilities = [
            compute_softmax(compute_model_logits(features, query_features, model), top_candidates >= 0)
            * (1 if covers_all_places else model["coverage"].item())
            for model in self._ranker_models
        ]
        prior_returning_weight = _MIN_RETURNING_WEIGHT + (1 - _MIN_RETURNING_WEIGHT) / (
            1 + (histories.total_visit_counts / _HALF_DECAY_VISIT_COUNT) ** 2
        )
        prior_returning_weight = (
            (prior_returning_weight * np.isfinite(histories.last_day))[:, None]
            if self.feature_extractor.is_dated
            else 0.5
        )
        returning_weight = prior_returning_weight if new_trip_probability is None else new_trip_probability
        mixture = (1 - returning_weight) * probabilities[0] + returning_weight * probabilities[-1]
        # Candidates beyond MAX_CANDIDATES follow in retrieval order.
        tail_multipliers = top_candidates.shape[1] / np.arange(top_candidates.shape[1] + 1, candidates.shape[1] + 1)
        return np.hstack([mixture, mixture.min(axis=1, keepdims=True) * tail_multipliers])


def _compute_dot_products(user_factors: np.ndarray, place_factors: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    return (place_factors[candidates] @ user_factors[:, :, None])[:, :, 0]


def apply_score_multipliers(scores: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """Return `scores` × `multipliers`. Negative scores are divided, so a multiplier above 1 always raises them."""
    return np.where(scores < 0, scores / multipliers, scores * multipliers)
