"""Candidate retrieval: selecting the places to score for a history."""

from typing import NamedTuple

import numpy as np

from geoassets.common.arrays import find_top_indices
from geoassets.common.jit import jit_compile
from geoassets.recommend.ranker.histories import (
    MAX_HISTORY_PLACES,
    WEIGHTING_LAST,
    WEIGHTING_RECENCY,
    WEIGHTING_UNIFORM,
    Histories,
)

MAX_CANDIDATES = 160


class CandidatePool(NamedTuple):
    """The places from which candidates are retrieved."""

    popularity_shares: np.ndarray
    """Each place's share of the visitors."""
    weights: np.ndarray
    """The multiplier of each place's retrieval score. A place with 0 is never retrieved."""
    popularity_order: np.ndarray
    """The indices of the eligible places, by descending weighted popularity."""

    @classmethod
    def from_shares(cls, shares: np.ndarray, weights: np.ndarray, max_size: int | None = None) -> "CandidatePool":
        """Return the pool for one popularity share and one weight per place.

        `max_size` limits the length of `popularity_order`. It must cover the candidates plus a history's places.
        """
        eligible_indices = np.flatnonzero(weights)
        shares, weights = shares.astype(np.float32), weights.astype(np.float32)
        return cls(
            shares,
            weights,
            eligible_indices[find_top_indices((shares * weights)[eligible_indices], max_size or len(eligible_indices))],
        )


def compute_link_weights(histories: Histories) -> np.ndarray:
    """Return, for each of `histories.places`, the weight of its links in the retrieval score."""
    return histories.weights[:, [WEIGHTING_UNIFORM, WEIGHTING_RECENCY, WEIGHTING_LAST]] @ np.array(
        [2, 1, 0.5], dtype=np.float32
    )


def retrieve_from_pool(
    histories: Histories,
    link_targets: np.ndarray,
    link_strengths: np.ndarray,
    pool: CandidatePool,
    candidate_count: int,
    excludes_visited: bool = True,
) -> np.ndarray:
    """Return up to `candidate_count` candidates per history, by descending retrieval score, padded with -1.

    `link_targets` and `link_strengths` are places × links. A place's retrieval score is its popularity share
    plus the weighted strengths of the links to it from the history's places. `excludes_visited` must be false if `pool`
    does not use the place indices of `histories`.
    """
    candidates = np.full(
        (len(histories), max(1, min(candidate_count, len(pool.popularity_shares)))), -1, dtype=np.int32
    )
    _fill_candidates(
        histories.offsets,
        histories.places,
        compute_link_weights(histories),
        link_targets,
        link_strengths,
        pool,
        excludes_visited,
        candidates,
    )
    return candidates


@jit_compile()
def _fill_candidates(
    history_offsets: np.ndarray,
    history_places: np.ndarray,
    link_weights: np.ndarray,
    link_targets: np.ndarray,
    link_strengths: np.ndarray,
    pool: CandidatePool,
    excludes_visited: bool,
    candidates: np.ndarray,
) -> None:
    poi_count, candidate_count = len(pool.popularity_shares), candidates.shape[1]
    retrieval_scores = np.zeros(poi_count, np.float32)
    retrieved = np.empty(poi_count, np.int32)
    last_seen_query = np.full(poi_count, -1, np.int32)
    for query in range(len(candidates)):
        retrieved_count = 0
        if excludes_visited:
            for entry in range(history_offsets[query], history_offsets[query + 1]):
                last_seen_query[history_places[entry]] = query
        for poi_index in pool.popularity_order:
            if retrieved_count == candidate_count:
                break
            if last_seen_query[poi_index] != query:
                last_seen_query[poi_index] = query
                retrieval_scores[poi_index] = pool.popularity_shares[poi_index]
                retrieved[retrieved_count] = poi_index
                retrieved_count += 1
        for entry in range(
            history_offsets[query], min(history_offsets[query + 1], history_offsets[query] + MAX_HISTORY_PLACES)
        ):
            for link in range(link_targets.shape[1]):
                poi_index = link_targets[history_places[entry], link]
                if poi_index < 0:
                    break
                if last_seen_query[poi_index] != query and pool.weights[poi_index] > 0:
                    last_seen_query[poi_index] = query
                    retrieval_scores[poi_index] = pool.popularity_shares[poi_index]
                    retrieved[retrieved_count] = poi_index
                    retrieved_count += 1
                retrieval_scores[poi_index] += link_weights[entry] * link_strengths[history_places[entry], link]
        poi_indices = retrieved[:retrieved_count]
        for slot, index in enumerate(
            find_top_indices(retrieval_scores[poi_indices] * pool.weights[poi_indices], candidate_count)
        ):
            candidates[query, slot] = retrieved[index]
