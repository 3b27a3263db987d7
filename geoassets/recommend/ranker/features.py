"""The features by which the two-stage model ranks a history's candidates."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from geoassets.common.arrays import extract_prefixed_arrays
from geoassets.common.jit import jit_compile
from geoassets.recommend.ranker.candidates import (
    MAX_CANDIDATES,
    CandidatePool,
    compute_link_weights,
    retrieve_from_pool,
)
from geoassets.recommend.ranker.distances import PROXIMITY_BANDWIDTH, compute_distance_features, compute_proximity_sums
from geoassets.recommend.ranker.histories import (
    MAX_HISTORY_PLACES,
    WEIGHTING_FREQUENCY,
    WEIGHTING_LAST,
    WEIGHTING_RECENCY,
    WEIGHTING_TRIP,
    WEIGHTING_UNIFORM,
    Histories,
)
from geoassets.recommend.ranker.links import PlaceLinks

LINK_PSEUDOCOUNT = 10
"""The pseudocount added to a place's total count of each link kind."""
_LINK_CONSECUTIVE, _LINK_SAME_TRIP, _LINK_SAME_USER = range(3)
"""The link kinds: two places were visited consecutively, in the same trip, or by the same user."""
_PLACE_FEATURES = ("popularity", "visits_per_visitor", "share_found_late", "breadth_of_visitors", "popularity_around")
_LINK_FEATURES = {
    "next_after_last": (_LINK_CONSECUTIVE, WEIGHTING_LAST),
    "next_after_recent": (_LINK_CONSECUTIVE, WEIGHTING_RECENCY),
    "same_trip_as_last": (_LINK_SAME_TRIP, WEIGHTING_LAST),
    "same_trip_as_current": (_LINK_SAME_TRIP, WEIGHTING_TRIP),
    "same_trip_as_all": (_LINK_SAME_TRIP, WEIGHTING_UNIFORM),
    "same_user_as_recent": (_LINK_SAME_USER, WEIGHTING_RECENCY),
    "same_user_as_all": (_LINK_SAME_USER, WEIGHTING_UNIFORM),
}
"""The link kind and history weighting of each feature that estimates a candidate's probability from links."""


@dataclass(frozen=True)
class FeatureExtractor:
    """The feature extractor and candidate retriever for places with visits."""

    statistics: Mapping[str, np.ndarray]
    """The result of `compute_place_statistics`."""

    @property
    def is_dated(self) -> bool:
        """Whether any visit has a date, so that the order of visits is meaningful."""
        return bool(self.statistics["is_dated"].item())

    @cached_property
    def links(self) -> PlaceLinks:
        """Each place's strongest links."""
        return PlaceLinks(**extract_prefixed_arrays(self.statistics, "links"))

    @cached_property
    def popularity_shares(self) -> np.ndarray:
        """Each place's smoothed share of the visitors."""
        popularity = np.exp(self.statistics["popularity"])
        return popularity / popularity.sum()

    @cached_property
    def _mean_log_popularity(self) -> float:
        return float(self.popularity_shares @ self.statistics["popularity"])

    @cached_property
    def _category_membership_and_shares(self) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The places × categories indicator matrix, and the visitor share of each place's category."""
        categories = self.statistics["categories"]
        membership = sparse.csr_matrix(
            (np.ones(len(categories), np.float32), categories, np.arange(len(categories) + 1))
        )
        return membership, np.bincount(categories, self.popularity_shares).astype(np.float32)[categories]

    def retrieve_candidates(
        self, histories: Histories, pool: CandidatePool, candidate_count: int = MAX_CANDIDATES
    ) -> np.ndarray:
        """Return up to `candidate_count` candidates from `pool` per history, padded with -1."""
        histories = histories if self.is_dated else histories.discard_order()
        return retrieve_from_pool(histories, self.links.targets, self.links.strengths, pool, candidate_count)

    def compute_query_features(self, histories: Histories) -> np.ndarray:
        """Return `histories.query_features` with one more column: the relative log popularity of its places."""
        relative_popularity = self.statistics["popularity"][histories.places] - self._mean_log_popularity
        return np.column_stack(
            [
                histories.query_features,
                histories.sum_per_history(histories.weights[:, WEIGHTING_UNIFORM] * relative_popularity) / 2,
            ]
        )

    def compute_features(self, histories: Histories, candidates: np.ndarray) -> dict[str, np.ndarray]:
        """Return each feature as histories × candidates, in the order of a model's weights."""
        histories = histories if self.is_dated else histories.discard_order()
        points = self.statistics["points"][candidates]
        membership, category_shares = self._category_membership_and_shares
        place_counts = np.diff(histories.offsets)[:, None].astype(np.float32)
        category_prior = category_shares[candidates]
        same_category_counts = histories.compute_mean_similarity(membership, membership, candidates) * place_counts
        return {
            **{name: self.statistics[name][candidates] for name in _PLACE_FEATURES},
            **self._compute_link_features(histories, candidates, points),
            **compute_distance_features(histories, self.statistics["points"], points),
            "has_no_position": points[:, :, 3],
            "same_category": np.log((same_category_counts + 3 * category_prior) / (place_counts + 3) / category_prior),
            "category_share": np.log(category_prior),
        }

    def _compute_link_features(
        self, histories: Histories, candidates: np.ndarray, candidate_points: np.ndarray
    ) -> dict[str, np.ndarray]:
        statistics = self.statistics
        history_places = histories.places
        candidate_shares = self.popularity_shares[candidates]
        link_kinds, weightings = map(list, zip(*_LINK_FEATURES.values(), strict=True))
        weights = histories.weights[:, weightings] / (
            self.links.totals[history_places][:, link_kinds] + LINK_PSEUDOCOUNT
        )
        cosine_weights = (
            self.popularity_shares[history_places, None] ** -0.5
            * histories.weights[:, [WEIGHTING_UNIFORM, WEIGHTING_FREQUENCY]]
        )
        weights_and_kinds = (
            np.ascontiguousarray(np.hstack([weights, cosine_weights])),
            np.array([*link_kinds, _LINK_SAME_USER, _LINK_SAME_USER]),
        )
        link_sums = _sum_links(
            histories.offsets,
            history_places,
            self.links,
            *weights_and_kinds,
            compute_link_weights(histories),
            candidates,
        )
        *probabilities, cosine, frequency_cosine, retrieval_scores, max_strengths, linked_counts = link_sums
        # The smoothing mass is distributed by popularity and, for links within a trip, also by proximity.
        trip_feature_count = link_kinds.index(_LINK_SAME_USER)
        smoothing_mass = LINK_PSEUDOCOUNT * weights
        proximity_weights = smoothing_mass[:, :trip_feature_count] / np.exp(
            statistics["popularity_around"][history_places, None]
        )
        priors = [
            *compute_proximity_sums(
                histories,
                statistics["points"],
                candidate_points,
                proximity_weights,
                (PROXIMITY_BANDWIDTH,) * trip_feature_count,
            )[0],
            *(histories.sum_per_history(column)[:, None] for column in smoothing_mass[:, trip_feature_count:].T),
        ]
        lifts = (
            np.log(probability / candidate_shares + prior + 0.05)
            for probability, prior in zip(probabilities, priors, strict=True)
        )
        return dict(zip(_LINK_FEATURES, lifts, strict=True)) | {
            "cosine": _divide_by_row_rms(cosine / np.sqrt(candidate_shares)),
            "cosine_to_usual": _divide_by_row_rms(frequency_cosine / np.sqrt(candidate_shares)),
            "promise": np.log(retrieval_scores + candidate_shares),
            "relative_promise": _divide_by_row_rms(np.sqrt(retrieval_scores + candidate_shares)),
            "strongest_link": np.log(max_strengths + 0.002),
            "share_linked": np.log(
                (linked_counts + 0.5) / (np.diff(histories.offsets)[:, None].astype(np.float32) + 1)
            ),
        }


def _divide_by_row_rms(scores: np.ndarray) -> np.ndarray:
    """Return `scores` divided by the root mean square of each row."""
    return scores / (np.sqrt((scores**2).mean(axis=1, keepdims=True)) + 1e-9)


@jit_compile(fastmath=True)
def _sum_links(
    history_offsets: np.ndarray,
    history_places: np.ndarray,
    links: PlaceLinks,
    weights: np.ndarray,
    link_kinds: np.ndarray,
    retrieval_weights: np.ndarray,
    candidates: np.ndarray,
) -> np.ndarray:
    """Return sums over the links from each history to its candidates, as (columns + 3) × histories × candidates.

    Each column of `weights` gives the weighted count of its link kind in `link_kinds`. The last three entries are the
    weighted sum of strengths, the maximum strength, and the number of history places that share a user with the
    candidate.
    """
    query_count, candidate_count = candidates.shape
    sums = np.zeros((len(link_kinds) + 3, query_count, candidate_count), np.float32)
    slot_by_place = np.full(len(links.targets) + 1, -1, np.int32)
    for query in range(query_count):
        for position in range(candidate_count):
            slot_by_place[candidates[query, position]] = position
        for entry in range(
            history_offsets[query], min(history_offsets[query + 1], history_offsets[query] + MAX_HISTORY_PLACES)
        ):
            poi_index = history_places[entry]
            targets, strengths, counts = links.targets[poi_index], links.strengths[poi_index], links.counts[poi_index]
            for link in range(len(targets)):
                if targets[link] < 0:
                    break
                slot = slot_by_place[targets[link]]
                if slot >= 0:
                    for column in range(len(link_kinds)):
                        sums[column, query, slot] += weights[entry, column] * counts[link, link_kinds[column]]
                    sums[-3, query, slot] += retrieval_weights[entry] * strengths[link]
                    sums[-2, query, slot] = max(sums[-2, query, slot], strengths[link])
                    sums[-1, query, slot] += counts[link, _LINK_SAME_USER] > 0
        for position in range(candidate_count):
            slot_by_place[candidates[query, position]] = -1
    return sums
