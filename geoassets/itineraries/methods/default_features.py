"""The default planner's features of candidate POIs, given a start, an end and a user."""

from enum import IntEnum, auto

import numpy as np

from geoassets.common.jit import jit_compile
from geoassets.itineraries.methods.trip_counts import (
    COVISIT_BLOCK,
    INCOMING_BLOCK,
    OUTGOING_BLOCK,
    TripCounts,
    WeightedTrips,
    compute_chord_km,
)


class Feature(IntEnum):
    """The row of each feature in the result of `compute_features`.

    All features except `VISITED_BEFORE` and `SHARE_OF_OWN_TRIPS` are logarithms. An inner stop is neither the first
    nor the last of its trip. `STEPS_*` count direct transitions, `TRIPS_WITH_*` count co-visits (trips that contain
    both POIs), and `OWN` refers to the query's user.
    """

    DISTINCT_USERS = 0
    ONE_STOP_TRIPS = auto()
    INNER_STOPS = auto()
    DENSITY_OF_PLACES_AROUND = auto()
    DETOUR = auto()
    RELATIVE_DETOUR = auto()
    DISTANCE_FROM_THE_START = auto()
    DISTANCE_TO_THE_END = auto()
    DISTANCE_TO_THE_NEARER_END = auto()
    STEPS_FROM_THE_START = auto()
    STEPS_TO_THE_END = auto()
    TRIPS_WITH_THE_START = auto()
    TRIPS_WITH_THE_END = auto()
    RANK_BY_DETOUR = auto()
    RANK_BY_DISTANCE_FROM_THE_START = auto()
    RANK_BY_DISTANCE_TO_THE_END = auto()
    RANK_BY_DISTANCE_TO_THE_NEARER_END = auto()
    OWN_VISITS = auto()
    OWN_TRIPS_WITH_EITHER_END = auto()
    VISITED_BEFORE = auto()
    SHARE_OF_OWN_TRIPS = auto()

    @property
    def label(self) -> str:
        """The feature's name in the `itinerary_models` table."""
        return _LABEL_OVERRIDES.get(self, self.name.lower().replace("_", " "))


_LABEL_OVERRIDES = {
    Feature.ONE_STOP_TRIPS: "one-stop trips",
    Feature.RELATIVE_DETOUR: "detour, relative to the direct way",
    Feature.VISITED_BEFORE: "visited before, by a user of few trips",
}
ANONYMOUS_USER_FEATURES = slice(Feature.OWN_VISITS)
"""The features that do not depend on the user, and so are available for anonymous users."""
POSITION_FEATURES = [feature for feature in Feature if any(map(feature.name.count, ("DENSITY", "DETOUR", "DISTANCE")))]
"""The features that depend only on a POI's position."""
_FEATURE_COUNT = len(Feature)
_PRIOR_WEIGHT = 3.0
"""The weight of the prior that is added to a transition count. It is doubled for a co-visit count."""


@jit_compile(error_model="numpy")
def compute_retrieval_scores(
    counts: TripCounts, weighted_trips: WeightedTrips, start: int, end: int, user: int, held_out_trip: int
) -> np.ndarray:
    """Return a cheap retrieval score per POI, from its co-visits with `start` and `end` and the visits of `user`.

    The trip `held_out_trip`, unless -1, is left out of the counts.
    """
    scores = np.ones(len(counts.users), np.float32)
    for endpoint in (start, end):
        covisits = np.zeros(len(scores), np.float32)
        row = COVISIT_BLOCK * len(scores) + endpoint
        for entry in range(counts.pair_starts[row], counts.pair_starts[row + 1]):
            covisits[counts.pair_places[entry]] = counts.pair_counts[entry]
        for poi_index in _get_route(weighted_trips, held_out_trip):
            covisits[poi_index] = max(covisits[poi_index] - weighted_trips.weights[held_out_trip], 0)
        for poi_index in range(len(scores)):
            distance_decay = counts.scale_km / (
                counts.scale_km + compute_chord_km(counts.points, endpoint, poi_index, counts.scale_km)
            )
            prior = (counts.users[poi_index] + 0.5) * distance_decay**2 / counts.prior_totals[1, endpoint]
            scores[poi_index] *= covisits[poi_index] + 2 * _PRIOR_WEIGHT * prior + 0.02
    for trip in _get_user_trips(weighted_trips, user):
        for poi_index in _get_route(weighted_trips, -1 if trip == held_out_trip else trip):
            scores[poi_index] += 0.05
    return scores


@jit_compile()
def _get_route(weighted_trips: WeightedTrips, trip: int) -> np.ndarray:
    """Return the POI indices of `trip`; empty for -1."""
    return weighted_trips.poi_indices[weighted_trips.stop_offsets[trip] : weighted_trips.stop_offsets[trip + 1]]


@jit_compile()
def _get_user_trips(weighted_trips: WeightedTrips, user: int) -> np.ndarray:
    """Return the trip indices of `user`; empty for -1."""
    return weighted_trips.trips_by_user[weighted_trips.user_offsets[user] : weighted_trips.user_offsets[user + 1]]


@jit_compile()
def compute_features(
    counts: TripCounts,
    weighted_trips: WeightedTrips,
    start: int,
    end: int,
    user: int,
    held_out_trip: int,
    poi_indices: np.ndarray,
) -> np.ndarray:
    """Return the features with shape (features, len(poi_indices)). `poi_indices` must include `start` and `end`.

    The trip `held_out_trip`, unless -1, is first subtracted from every count.
    """
    candidate_count = len(poi_indices)
    scale_km = counts.scale_km
    # Maps POI index to column. POIs that are not candidates share an extra last column, which is never read.
    column_by_poi = np.full(len(counts.users), candidate_count, np.int32)
    for column in range(candidate_count):
        column_by_poi[poi_indices[column]] = column
    start_column = column_by_poi[start]
    end_column = column_by_poi[end]
    held_out_route = _get_route(weighted_trips, held_out_trip)
    held_out_position = np.full(candidate_count + 1, -9)
    held_out_weight = weighted_trips.weights[held_out_trip] if len(held_out_route) else 0.0
    for stop in range(len(held_out_route)):
        held_out_position[column_by_poi[held_out_route[stop]]] = stop
    user_visit_counts = np.zeros(candidate_count + 1)
    endpoint_covisits = np.zeros(candidate_count + 1)
    user_trips = _get_user_trips(weighted_trips, user)
    for trip in user_trips:
        route = _get_route(weighted_trips, -1 if trip == held_out_trip else trip)
        endpoint_count = 0
        for poi_index in route:
            endpoint_count += (poi_index == start) + (poi_index == end)
        for poi_index in route:
            user_visit_counts[column_by_poi[poi_index]] += 1
            endpoint_covisits[column_by_poi[poi_index]] += endpoint_count
    user_trip_count = len(user_trips) - (held_out_trip >= 0 and user >= 0)
    pair_counts = np.zeros((4, candidate_count + 1))
    for index, (block, endpoint) in enumerate(
        ((OUTGOING_BLOCK, start), (INCOMING_BLOCK, end), (COVISIT_BLOCK, start), (COVISIT_BLOCK, end))
    ):
        row = block * len(column_by_poi) + endpoint
        for entry in range(counts.pair_starts[row], counts.pair_starts[row + 1]):
            pair_counts[index, column_by_poi[counts.pair_places[entry]]] = counts.pair_counts[entry]

    features = np.empty((_FEATURE_COUNT, candidate_count), np.float32)
    endpoint_km = np.empty((2, candidate_count), np.float32)
    for column, poi_index in enumerate(poi_indices):
        endpoint_km[0, column] = compute_chord_km(counts.points, start, poi_index, scale_km)
        endpoint_km[1, column] = compute_chord_km(counts.points, end, poi_index, scale_km)
    _write_log_ranks(endpoint_km[0] + endpoint_km[1], start_column, end_column, features[Feature.RANK_BY_DETOUR.value])
    _write_log_ranks(
        endpoint_km[0].copy(), start_column, end_column, features[Feature.RANK_BY_DISTANCE_FROM_THE_START.value]
    )
    _write_log_ranks(
        endpoint_km[1].copy(), start_column, end_column, features[Feature.RANK_BY_DISTANCE_TO_THE_END.value]
    )
    for column, poi_index in enumerate(poi_indices):
        poi_features = features[:, column]
        is_held_out = held_out_position[column] >= 0
        from_start_km = endpoint_km[0, column]
        to_end_km = endpoint_km[1, column]
        poi_features[Feature.DISTINCT_USERS.value] = np.log(
            counts.users[poi_index] - (is_held_out and user_visit_counts[column] == 0) + 1
        )
        poi_features[Feature.ONE_STOP_TRIPS.value] = np.log(counts.one_stop_trips[poi_index] + 1)
        inner_stop_count = max(
            counts.inner_stops[poi_index] - held_out_weight * (0 < held_out_position[column] < len(held_out_route) - 1),
            0,
        )
        poi_features[Feature.INNER_STOPS.value] = np.log(inner_stop_count + 0.5)
        poi_features[Feature.DENSITY_OF_PLACES_AROUND.value] = counts.log_density[poi_index]
        detour_km = max(from_start_km + to_end_km - endpoint_km[0, end_column], 0)
        poi_features[Feature.DETOUR.value] = np.log(detour_km / scale_km + 0.1)
        poi_features[Feature.RELATIVE_DETOUR.value] = np.log(detour_km / (endpoint_km[0, end_column] + scale_km) + 1)
        poi_features[Feature.DISTANCE_FROM_THE_START.value] = np.log(from_start_km / scale_km + 0.2)
        poi_features[Feature.DISTANCE_TO_THE_END.value] = np.log(to_end_km / scale_km + 0.2)
        poi_features[Feature.DISTANCE_TO_THE_NEARER_END.value] = np.log(min(from_start_km, to_end_km) / scale_km + 0.2)
        steps_from_start = pair_counts[0, column] - held_out_weight * (
            held_out_position[column] - held_out_position[start_column] == 1
        )
        poi_features[Feature.STEPS_FROM_THE_START.value] = _compute_smoothed_log_count(
            counts, steps_from_start, start, poi_index, from_start_km, 0
        )
        steps_to_end = pair_counts[1, column] - held_out_weight * (
            held_out_position[end_column] - held_out_position[column] == 1
        )
        poi_features[Feature.STEPS_TO_THE_END.value] = _compute_smoothed_log_count(
            counts, steps_to_end, end, poi_index, to_end_km, 0
        )
        start_covisit_count = pair_counts[2, column] - held_out_weight * is_held_out
        end_covisit_count = pair_counts[3, column] - held_out_weight * is_held_out
        poi_features[Feature.TRIPS_WITH_THE_START.value] = _compute_smoothed_log_count(
            counts, start_covisit_count, start, poi_index, from_start_km, 1
        )
        poi_features[Feature.TRIPS_WITH_THE_END.value] = _compute_smoothed_log_count(
            counts, end_covisit_count, end, poi_index, to_end_km, 1
        )
        poi_features[Feature.RANK_BY_DISTANCE_TO_THE_NEARER_END.value] = min(
            poi_features[Feature.RANK_BY_DISTANCE_FROM_THE_START.value],
            poi_features[Feature.RANK_BY_DISTANCE_TO_THE_END.value],
        )
        poi_features[Feature.OWN_VISITS.value] = np.log1p(user_visit_counts[column])
        poi_features[Feature.OWN_TRIPS_WITH_EITHER_END.value] = np.log1p(endpoint_covisits[column])
        poi_features[Feature.VISITED_BEFORE.value] = user_visit_counts[column] > 0 and user_trip_count <= 4
        poi_features[Feature.SHARE_OF_OWN_TRIPS.value] = user_visit_counts[column] / (user_trip_count + 5)
    return features


@jit_compile()
def _write_log_ranks(distances_km: np.ndarray, start_column: int, end_column: int, out: np.ndarray) -> None:
    """Write the log of each candidate's rank by `distances_km` to `out`, ranking both endpoints last.

    Overwrites `distances_km`.
    """
    distances_km[start_column] = distances_km[end_column] = np.inf
    for rank, column in enumerate(np.argsort(distances_km, kind="mergesort")):
        out[column] = np.log(rank + 1)


@jit_compile(inline="always")
def _compute_smoothed_log_count(
    counts: TripCounts, pair_count: float, endpoint: int, poi_index: int, distance_km: float, is_covisit: int
) -> float:
    """Return the log of `pair_count` plus a prior: the POI's popularity, decayed by `distance_km` from `endpoint`.

    The prior decays faster with distance for transitions (`is_covisit` 0) than for co-visits (1).
    """
    distance_decay = (endpoint != poi_index) / (1 + distance_km / counts.scale_km)
    prior = (
        (counts.users[poi_index] + 0.5) * distance_decay ** (3 - is_covisit) / counts.prior_totals[is_covisit, endpoint]
    )
    return np.log(max(pair_count, 0) + (1 + is_covisit) * _PRIOR_WEIGHT * prior + 0.02)
