"""The two-stage model's ranker for places without visits.

It is trained on the known places (the rows of `pois`) as if each had no visits: every estimate for a place is made
without that place's visits. New places are the rows of `new_pois`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from geoassets.common.arrays import add_key_prefix, extract_prefixed_arrays
from geoassets.common.geo import find_nearest_neighbours
from geoassets.common.softmax import RankingBatch, compute_log_sum_exp, compute_logits, fit_softmax, stack_features
from geoassets.maps.kinds import NON_SIGHT_KINDS
from geoassets.recommend.cold_start.features import ContentEstimates
from geoassets.recommend.cold_start.kernel_head import fit_kernel_head, predict_kernel_head
from geoassets.recommend.content import PlaceContent
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.folding_in import PlaceFactors
from geoassets.recommend.ranker.candidates import MAX_CANDIDATES, CandidatePool, retrieve_from_pool
from geoassets.recommend.ranker.distances import compute_city_scale_km, compute_proximity
from geoassets.recommend.ranker.examples import TrainingExamples
from geoassets.recommend.ranker.histories import Histories

_L2_PENALTY, _QUERY_FEATURE_PENALTY = 150.0, 16.0
_MIN_EXAMPLES, _MAX_EXAMPLES = 30, 6000
_FALLBACK_WEIGHTS = {"popularity": 1.0, "nearness_to_all": 0.3}
"""The feature weights for a city with fewer than `_MIN_EXAMPLES` training examples."""
_NEIGHBOUR_COUNT = 8
_NEGATIVE_SAMPLE_COUNT = 48
_NO_CONTENT_MULTIPLIER, _NON_ATTRACTION_MULTIPLIER = 0.2, 0.05
"""The score multipliers of a place with no category, kind, tags or pictures, and of a non-attraction.

A car park is an example of the latter. They correct for selection bias: the model is trained only on places that had
visitors.
"""


class ColdStartPlaces(NamedTuple):
    """Places without visits, prepared for retrieval and scoring."""

    catalogue_indices: np.ndarray
    estimates: ContentEstimates
    score_multipliers: np.ndarray
    has_pictures: np.ndarray
    link_targets: np.ndarray
    """Per known place, the rows of its nearest cold-start places; no columns if all can be candidates."""
    link_strengths: np.ndarray
    """The retrieval weight of each of `link_targets`, from its proximity."""

    def retrieve_candidates(self, histories: Histories, weights: np.ndarray, count: int) -> np.ndarray:
        """Return up to `count` candidates per history, as rows of `estimates`. `weights` is per catalogue place."""
        retrieval_scores = self.estimates.popularity.clip(0.1) ** 2 * self.score_multipliers
        pool = CandidatePool.from_shares(
            retrieval_scores / retrieval_scores.sum(), weights[self.catalogue_indices], count
        )
        return retrieve_from_pool(
            histories, self.link_targets, self.link_strengths, pool, count, excludes_visited=False
        )


@dataclass(frozen=True)
class ColdStartRanker:
    """A fitted ranker of places without visits."""

    arrays: Mapping[str, np.ndarray]
    known_content: PlaceContent
    factors: PlaceFactors

    @cached_property
    def held_out_estimates(self) -> ContentEstimates:
        """The estimates of the known places, each made without the place's own visits."""
        return self._build_estimates(self.known_content, self.arrays["held_out_popularity"], self.factors.estimates)

    def _build_estimates(self, content: PlaceContent, popularity: np.ndarray, factors: np.ndarray) -> ContentEstimates:
        return ContentEstimates.from_content(
            content, self.known_content, popularity, factors, self.arrays["scale_km"].item()
        )

    def prepare_unvisited_places(self, rows: np.ndarray) -> ColdStartPlaces:
        """Return the known places at `rows` (ascending), prepared for cold-start scoring."""
        return self._build_cold_places(
            rows, self.known_content.select_places(rows), self.held_out_estimates.select_places(rows)
        )

    def prepare_new_places(self, content: PlaceContent, factors: np.ndarray) -> ColdStartPlaces:
        """Return the new places of `content`, with their estimated `factors`, prepared for cold-start scoring."""
        popularity = predict_kernel_head(
            extract_prefixed_arrays(self.arrays, "popularity"), content, self.known_content
        )[:, 0]
        catalogue_indices = self.known_content.places.height + np.arange(content.places.height)
        return self._build_cold_places(catalogue_indices, content, self._build_estimates(content, popularity, factors))

    def _build_cold_places(
        self, catalogue_indices: np.ndarray, content: PlaceContent, estimates: ContentEstimates
    ) -> ColdStartPlaces:
        has_text_content = pl.coalesce("category", "kind").is_not_null() | (pl.col("tags").list.len() > 0)
        multiplier = (
            pl.when(has_text_content | pl.Series(content.has_pictures)).then(1.0).otherwise(_NO_CONTENT_MULTIPLIER)
        )
        multiplier = (
            pl.when(pl.col("kind").is_in(NON_SIGHT_KINDS)).then(_NON_ATTRACTION_MULTIPLIER).otherwise(multiplier)
        )
        score_multipliers = content.places.select(multiplier).to_series().to_numpy()
        link_targets = np.zeros((self.known_content.places.height, 0), dtype=np.int32)
        if len(catalogue_indices) > MAX_CANDIDATES:
            link_targets = find_nearest_neighbours(self.known_content.points, content.points, _NEIGHBOUR_COUNT)
        link_strengths = (
            compute_proximity(self.held_out_estimates.points[:, None], estimates.points[link_targets])
            / _NEIGHBOUR_COUNT
        )
        return ColdStartPlaces(
            catalogue_indices, estimates, score_multipliers, content.has_pictures, link_targets, link_strengths
        )

    def compute_probabilities(
        self,
        histories: Histories,
        user_factors: np.ndarray,
        places: ColdStartPlaces,
        rows: np.ndarray,
        log_partition: np.ndarray,
    ) -> np.ndarray:
        """Return the probability that each candidate (`rows` of `places`) is its history's next first visit.

        Without pictures, the estimate depends on the neighbours' popularity, so its geometric mean with the average
        place's probability is used.
        """
        probabilities = np.exp(
            -np.logaddexp(0, log_partition - self._compute_logits(histories, user_factors, places.estimates, rows))
        )
        return np.where(
            places.has_pictures[rows], probabilities, np.sqrt(probabilities / self.arrays["visited_count"].clip(1))
        )

    def _compute_logits(
        self, histories: Histories, user_factors: np.ndarray, estimates: ContentEstimates, rows: np.ndarray
    ) -> np.ndarray:
        features = stack_features(estimates.compute_features(histories, user_factors, self.held_out_estimates, rows))
        return compute_logits(features, histories.query_features, self.arrays["weights"])

    def compute_log_partition(
        self, histories: Histories, user_factors: np.ndarray, candidates: np.ndarray
    ) -> np.ndarray:
        """Return each history's log-sum-exp of the visited places' logits, scored as if those places were new.

        The result puts a new place's score on the scale of the visited places' scores. The stored array `sample`
        represents the visited places that are not among `candidates`.
        """
        sample = self.arrays["sample"]
        non_candidate_count = self.arrays["visited_count"].item() - MAX_CANDIDATES
        partition_places = np.hstack([candidates, np.tile(sample, (len(histories), 1))])
        logits = self._compute_logits(histories, user_factors, self.held_out_estimates, partition_places)
        logits[:, candidates.shape[1] :] += np.log(max(non_candidate_count, 1) / _NEGATIVE_SAMPLE_COUNT)
        return compute_log_sum_exp(logits, (partition_places >= 0) & ~histories.contains_candidates(partition_places))


def fit_cold_start_ranker(dataset: Dataset, examples: TrainingExamples, factors: PlaceFactors) -> dict[str, np.ndarray]:
    """Return the arrays of a `ColdStartRanker` fitted to `examples`."""
    content = dataset.content
    visited_places = np.flatnonzero(dataset.visitors).astype(np.int32)
    rng = np.random.default_rng(0)
    popularity_targets = 2 * np.sqrt(dataset.visitors / max(dataset.visitors.sum(), 1) * len(visited_places))
    popularity_head = fit_kernel_head(content, popularity_targets[:, None], dataset.visitors > 0)
    uses_negative_sampling = len(visited_places) > MAX_CANDIDATES
    sample_size = _NEGATIVE_SAMPLE_COUNT if uses_negative_sampling else 0
    arrays = add_key_prefix("popularity", popularity_head.arrays) | {
        "held_out_popularity": popularity_head.held_out_estimates[:, 0],
        "scale_km": np.array([compute_city_scale_km(dataset)]),
        "visited_count": np.array([len(visited_places)]),
        "sample": rng.permutation(visited_places)[:sample_size],
    }
    examples = examples[:_MAX_EXAMPLES]
    estimates = ColdStartRanker(arrays, content, factors).held_out_estimates
    histories = examples.histories
    candidates = np.tile(visited_places[:MAX_CANDIDATES], (len(examples), 1))
    if uses_negative_sampling:  # Negative sampling: each example has its next place and random other places.
        candidates = rng.choice(visited_places, (len(examples), _NEGATIVE_SAMPLE_COUNT))
        candidates[:, 0] = dataset.places[examples.next_visit_indices]
    features = estimates.compute_features(histories, factors.fold_in_users(histories), estimates, candidates)
    if len(examples) >= _MIN_EXAMPLES:
        is_unvisited = ~histories.contains_candidates(candidates)
        # Each example counts once, whether `candidates` has one of its labels (with sampling) or all of them.
        labels = (
            examples.compute_labels(candidates)
            * is_unvisited
            * examples.label_counts[:, None] ** (0.5 if uses_negative_sampling else -0.5)
        )
        weights = fit_softmax(
            RankingBatch(stack_features(features), histories.query_features, is_unvisited, labels),
            _L2_PENALTY,
            _QUERY_FEATURE_PENALTY,
        )
    else:
        weights = np.zeros((histories.query_features.shape[1], len(features)), dtype=np.float32)
        weights[0] = [_FALLBACK_WEIGHTS.get(name, 0) for name in features]
    return arrays | {"weights": weights}
