"""Retrieval of the candidates of a single request, among the places that its options allow."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np

from geoassets.catalog.place_hours import PlaceHours
from geoassets.recommend.cold_start.ranker import ColdStartPlaces
from geoassets.recommend.ranker.candidates import MAX_CANDIDATES, CandidatePool
from geoassets.recommend.ranker.histories import Histories
from geoassets.recommend.scorer import Candidates, Scorer


@dataclass(frozen=True, eq=False)
class CandidateRetriever:
    """Retrieves candidates for one history."""

    scorer: Scorer
    history: Histories
    cold_start_groups: list[ColdStartPlaces]
    place_weights: np.ndarray
    """The score multiplier of each catalogue place. A place with 0 is never retrieved."""
    pool: CandidatePool
    """The pool of `place_weights`."""

    def retrieve_candidates(self, candidate_count: int) -> Candidates:
        """Return at least `candidate_count` candidates, if that many places have a nonzero weight."""
        return self.scorer.retrieve_candidates(
            self.history, self.pool, self.cold_start_groups, self.place_weights, candidate_count
        )

    def scale_weights(self, multipliers: np.ndarray, candidate_count: int) -> Self:
        """Return a retriever of up to `candidate_count` candidates, with `place_weights` scaled by `multipliers`."""
        place_weights = self.place_weights * multipliers
        pool_size = len(self.history.places) + max(candidate_count, MAX_CANDIDATES)
        pool = self.scorer.build_pool(place_weights, pool_size, self.pool.popularity_shares)
        return replace(self, place_weights=place_weights, pool=pool)

    def exclude_closed_places(self, candidate_count: int, hours: PlaceHours, at: date) -> Self:
        """Return a retriever whose `candidate_count` candidates are all open `at`; `self` if its own already are.

        Only the hours of retrieved places are evaluated. Each round retrieves twice as many as the last, so that few
        rounds are needed even if nearly all places are closed.
        """
        retriever = self
        lookahead_count = max(candidate_count, MAX_CANDIDATES)
        while (is_closed := hours.find_closed_places(retriever._list_places(candidate_count), at)).any():
            lookahead_count *= 2
            lookahead_places = retriever.scale_weights(~is_closed, lookahead_count)._list_places(lookahead_count)
            is_closed |= hours.find_closed_places(lookahead_places, at)
            retriever = retriever.scale_weights(~is_closed, candidate_count)
        return retriever

    def _list_places(self, candidate_count: int) -> np.ndarray:
        places = self.retrieve_candidates(candidate_count).places
        return places[places >= 0]
