"""The default planner: a linear softmax model scores intermediate POIs, and the solver builds the route."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from geoassets.common.arrays import find_top_indices
from geoassets.common.softmax import RankingBatch, fit_softmax
from geoassets.itineraries.method import MAX_PREDICTED_STOPS, Planner
from geoassets.itineraries.methods.default_features import (
    ANONYMOUS_USER_FEATURES,
    POSITION_FEATURES,
    Feature,
    compute_features,
    compute_retrieval_scores,
)
from geoassets.itineraries.methods.trip_counts import (
    TripCounts,
    build_weighted_trips,
    compute_pairwise_chord_km,
    compute_trip_counts,
)
from geoassets.itineraries.solver.solve import SearchBudget
from geoassets.itineraries.trips import Query, Trips

L2_PENALTY = 3.0
INTERACTION_PENALTY_FACTOR = 2.0
"""Multiplies `L2_PENALTY` for the weights of the interactions between POI features and the query's stop count."""
MEDIAN_STEP_COST = 0.08
"""The cost of the median distance between consecutive stops, in units of a POI's probability of being on the route."""
_STOP_REWARD = 2 * MEDIAN_STEP_COST
"""Added to each step under a time budget, so that any stop justifies a short detour."""
_MAX_TRAINING_TRIPS = 1000
_MAX_SUBROUTES = 6
"""Each training trip adds up to this many contiguous parts of its route as further examples."""
_SUBROUTE_WEIGHT = 0.5
_MIN_CANDIDATE_COUNT = 120
"""Candidates per query, or twice the query's stop count if that is larger."""
_MAX_EXAMPLE_STOPS = 30
_FALLBACK_WEIGHTS = {Feature.DISTINCT_USERS: 1.0, Feature.DETOUR: -0.8}
"""Used when a city has fewer than `_MIN_TRAINING_TRIPS` trips of at least three stops."""
_MIN_TRAINING_TRIPS = 10


def _compute_query_features(stop_count: int) -> list[float]:
    """Return an intercept and the log stop count. Each has its own weight for every POI feature."""
    return [1.0, np.log(stop_count / 4)]


class DefaultPlanner(Planner):
    """Planner that scores POIs by popularity, detour, transition counts and the user's own history."""

    name = "default"
    folds = 10
    is_random = True
    search_budget = SearchBudget(max_evaluations=6_000_000)
    is_sparse = True
    is_personal = True

    def fit(self, trips: Trips) -> Self:
        super().fit(trips)
        self.weighted_trips = build_weighted_trips(trips)
        self.counts = compute_trip_counts(trips, self.weighted_trips)
        self.weights = self._fit_weights()
        return self

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fitted weights and counts as arrays that `restore` accepts."""
        return {"weights": self.weights} | {name: np.asarray(value) for name, value in self.counts._asdict().items()}

    def restore(self, trips: Trips, arrays: Mapping[str, np.ndarray]) -> Self:
        """Load the fitted state for `trips` from `arrays`, the result of `to_arrays`, and return self."""
        super().fit(trips)
        self.weighted_trips = build_weighted_trips(trips)
        self.weights = arrays["weights"]
        count_fields: dict[str, Any] = {name: arrays[name] for name in TripCounts._fields}
        self.counts = TripCounts(**count_fields | {"scale_km": arrays["scale_km"].item()})
        return self

    def _fit_weights(self) -> np.ndarray:
        """Return weights of shape (2, query features, POI features): for anonymous users, then for users with trips."""
        trips = self.trips
        weights = np.zeros((2, 2, len(Feature)), dtype=np.float32)
        training_trips = np.flatnonzero(trips.lengths >= 3)
        if len(training_trips) < _MIN_TRAINING_TRIPS:
            weights[:, 0, list(_FALLBACK_WEIGHTS)] = list(_FALLBACK_WEIGHTS.values())
            return weights
        stride = -(-len(training_trips) // _MAX_TRAINING_TRIPS)  # Ceiling division.
        sampled_trips = training_trips[::stride].tolist()
        batch = RankingBatch.concatenate(
            [
                self._build_example(*subroute)
                for trip_index in sampled_trips
                for subroute in self._sample_subroutes(trip_index)
            ]
        )
        weights[0, :, ANONYMOUS_USER_FEATURES] = fit_softmax(
            replace(batch, features=batch.features[:, ANONYMOUS_USER_FEATURES]), L2_PENALTY, INTERACTION_PENALTY_FACTOR
        )
        weights[1] = fit_softmax(batch, L2_PENALTY, INTERACTION_PENALTY_FACTOR) if self.is_personal else weights[0]
        return weights

    def _sample_subroutes(self, trip_index: int) -> Iterator[tuple[int, np.ndarray, float]]:
        """Yield (trip index, route, example weight) for the trip and a sample of its subroutes of 3 or more stops."""
        route = self.trips.route(trip_index)[:_MAX_EXAMPLE_STOPS]
        weight = self.weighted_trips.weights[trip_index] ** 0.5
        yield trip_index, route, weight
        spans = [(first, end) for first in range(len(route)) for end in range(first + 3, len(route) + (first > 0))]
        spans = random.Random(trip_index).sample(spans, min(len(spans), _MAX_SUBROUTES))
        for first, end in spans:
            yield trip_index, route[first:end], weight * _SUBROUTE_WEIGHT / len(spans) ** 0.5

    def _build_example(self, trip_index: int, route: np.ndarray, weight: float) -> RankingBatch:
        query = Query(int(route[0]), int(route[-1]), len(route), int(self.trips.users[self.trips.starts[trip_index]]))
        poi_indices = self.retrieve_candidates(query, held_out_trip=trip_index)
        features = compute_features(
            self.counts, self.weighted_trips, query.start, query.end, query.user, trip_index, poi_indices
        )
        target_weights = (poi_indices[:, None] == route[1:-1]).any(axis=1) * np.float32(
            weight / (query.length - 2) ** 0.5
        )
        is_allowed = self.get_intermediate_mask(query)[poi_indices]
        return RankingBatch(
            features[None], np.array([_compute_query_features(query.length)]), is_allowed[None], target_weights[None]
        )

    def retrieve_candidates(
        self,
        query: Query,
        is_available: np.ndarray | None = None,
        required_indices: Sequence[int] = (),
        held_out_trip: int = -1,
    ) -> np.ndarray:
        """Return the sorted indices of both endpoints, `required_indices` and the POIs with the best retrieval scores.

        `is_available` is a mask or weight per POI that multiplies the scores. The trip `held_out_trip`, unless -1, is
        left out of the counts. If the city has no more POIs than the candidate count, all are returned.
        """
        candidate_count = max(_MIN_CANDIDATE_COUNT, 2 * min(query.length, MAX_PREDICTED_STOPS)) + len(required_indices)
        if self.trips.place_count <= candidate_count:
            return np.arange(self.trips.place_count)
        retrieval_scores = compute_retrieval_scores(
            self.counts, self.weighted_trips, query.start, query.end, self._get_user_index(query), held_out_trip
        )
        retrieval_scores *= self.is_candidate if is_available is None else self.is_candidate * is_available
        retrieval_scores[[query.start, query.end, *required_indices]] = np.inf
        return np.sort(find_top_indices(retrieval_scores, candidate_count))

    def _get_user_index(self, query: Query) -> int:
        return query.user if self.is_personal else -1

    def compute_odds(
        self, query: Query, poi_indices: np.ndarray, proxy_indices: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the unnormalised probability that each of `poi_indices` is an intermediate stop for `query`.

        For each of `proxy_indices`, which must occur in `poi_indices`, the odds of an average POI at the same position
        are appended.
        """
        user_index = self._get_user_index(query)
        features = compute_features(
            self.counts, self.weighted_trips, query.start, query.end, user_index, -1, poi_indices
        )
        weights = np.array(_compute_query_features(query.length)) @ self.weights[int(user_index >= 0)]
        scores = weights @ features
        is_allowed = self.get_intermediate_mask(query)[poi_indices]
        if proxy_indices is not None:
            position_scores = weights[POSITION_FEATURES] @ features[POSITION_FEATURES]
            mean_non_position_score = (scores - position_scores)[self.is_candidate[poi_indices]].mean()
            scores = np.append(
                scores, position_scores[np.searchsorted(poi_indices, proxy_indices)] + mean_non_position_score
            )
            is_allowed = np.append(is_allowed, np.ones(len(proxy_indices), dtype=bool))
        return np.exp(scores - scores.max()) * is_allowed

    def compute_step_gains(self, odds: np.ndarray, points: np.ndarray, stop_count: int) -> np.ndarray:
        """Return the gain of each step between `points`, given their `odds` and the route's `stop_count`.

        The gain is the probability that the target POI is on the route, minus a cost proportional to the distance.
        """
        probabilities = -np.expm1(-max(stop_count - 2, 1) * odds / max(odds.sum(), 1e-300))
        return probabilities - compute_pairwise_chord_km(points, self.counts.scale_km) * (
            MEDIAN_STEP_COST / self.counts.scale_km
        )

    def gains(self, query: Query, poi_indices: np.ndarray | None = None) -> np.ndarray:
        poi_indices = np.arange(self.trips.place_count) if poi_indices is None else poi_indices
        return self.compute_step_gains(
            self.compute_odds(query, poi_indices), self.counts.points[poi_indices], query.length
        )

    def select_candidates(self, query: Query) -> tuple[np.ndarray, np.ndarray]:
        poi_indices = self.retrieve_candidates(query)
        return poi_indices, self.gains(query, poi_indices)

    def add_stop_reward(self, gains: np.ndarray) -> np.ndarray:
        return gains + _STOP_REWARD


class AnonymousDefaultPlanner(DefaultPlanner):
    """The default planner without the features of the user's own history."""

    name = "default_anonymous"
    is_personal = False
