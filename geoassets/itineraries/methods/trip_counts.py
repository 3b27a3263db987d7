"""Weighted counts over a city's trips, from which the default planner computes its features."""

from typing import NamedTuple

import numpy as np

from geoassets.common.jit import jit_compile
from geoassets.itineraries.trips import Trips

OUTGOING_BLOCK, INCOMING_BLOCK, COVISIT_BLOCK = range(3)
"""The three row blocks of the sparse matrix in `TripCounts`."""
_MAX_COVISIT_STOPS = 30
"""A longer trip is split into segments for co-visit counting, to bound the number of pairs."""
_UNKNOWN_DISTANCE_STEPS = 5
"""The assumed distance from a POI without a position to any other, in median steps."""


class TripCounts(NamedTuple):
    """Statistics per POI and per pair of POIs.

    A trip has the weight 1/√(its user's number of multi-stop trips), so that no user with many trips, such as a
    resident, dominates.
    """

    users: np.ndarray
    """The number of distinct users of each POI."""
    one_stop_trips: np.ndarray
    """The weighted number of trips whose only stop is the POI."""
    inner_stops: np.ndarray
    """The weighted number of stops at each POI that are neither first nor last in their trip."""
    log_density: np.ndarray
    """The log of the popularity-weighted density of POIs around each POI."""
    points: np.ndarray
    """Cartesian coordinates in km, with shape (POIs, 3)."""
    scale_km: float
    """The median distance between consecutive stops."""
    prior_totals: np.ndarray
    """Normalisers of the transition and co-visit priors: per POI, its neighbours' distance-weighted popularity."""
    pair_starts: np.ndarray
    """Row offsets of a compressed sparse row matrix with column indices `pair_places` and values `pair_counts`.

    Each block has a row per POI. OUTGOING_BLOCK holds the weighted counts of steps from the row's POI to the column's
    POI, INCOMING_BLOCK those of steps in the opposite direction, and COVISIT_BLOCK those of trips with both POIs.
    """
    pair_places: np.ndarray
    pair_counts: np.ndarray


class WeightedTrips(NamedTuple):
    """Trips and their weights as arrays for compiled code.

    Trip t has the stops `poi_indices[stop_offsets[t]:stop_offsets[t + 1]]` and the weight `weights[t]`. User u has the
    trips `trips_by_user[user_offsets[u]:user_offsets[u + 1]]`.
    """

    stop_offsets: np.ndarray
    poi_indices: np.ndarray
    weights: np.ndarray
    trips_by_user: np.ndarray
    user_offsets: np.ndarray


def build_weighted_trips(trips: Trips) -> WeightedTrips:
    """Return `trips` indexed by user, each weighted by 1/√(its user's number of multi-stop trips)."""
    user_by_trip = trips.users[trips.starts[:-1]]
    multi_stop_counts = np.bincount(user_by_trip, trips.lengths > 1, len(trips.user_ids))
    user_offsets = np.append(0, np.cumsum(np.bincount(user_by_trip, minlength=len(trips.user_ids))))
    weights = np.maximum(multi_stop_counts, 1)[user_by_trip] ** -0.5
    return WeightedTrips(trips.starts, trips.places, weights, np.argsort(user_by_trip, kind="stable"), user_offsets)


def compute_trip_counts(trips: Trips, weighted_trips: WeightedTrips) -> TripCounts:
    """Return the statistics of `trips` under the weights in `weighted_trips`."""
    from scipy import sparse

    poi_count = trips.place_count
    points = trips.atlas.cartesian_km
    popularity = trips.visitors + 0.5
    stop_weights = np.repeat(weighted_trips.weights, trips.lengths)
    trip_length = np.repeat(trips.lengths, trips.lengths)
    position = np.arange(len(trip_length)) - np.repeat(trips.starts[:-1], trips.lengths)
    step_km = np.linalg.norm(points[trips.steps[0]] - points[trips.steps[1]], axis=1)
    scale_km = float(np.median(step_km[step_km > 0])) if (step_km > 0).any() else 1.0
    transitions = sparse.csr_matrix((stop_weights[position > 0], trips.steps), shape=(poi_count, poi_count))
    segment_starts = np.append(np.flatnonzero(position % _MAX_COVISIT_STOPS == 0), len(position))
    sqrt_incidence = sparse.csr_matrix(
        (np.sqrt(stop_weights), trips.places, segment_starts), shape=(len(segment_starts) - 1, poi_count)
    )
    covisits = (sqrt_incidence.T @ sqrt_incidence).tocsr()
    pair_matrix = sparse.vstack(
        [transitions, transitions.T, covisits - sparse.diags(covisits.diagonal())], format="csr"
    )
    prior_totals = _compute_prior_totals(points, trips.atlas.neighbour_indices, popularity, scale_km)
    return TripCounts(
        trips.visitors.astype(np.float64),
        np.bincount(trips.places, stop_weights * (trip_length == 1), poi_count),
        np.bincount(trips.places, stop_weights * (position > 0) * (position < trip_length - 1), poi_count),
        np.log(prior_totals[0] / popularity.mean() + 0.01),
        points,
        scale_km,
        prior_totals,
        pair_matrix.indptr.astype(np.int64),
        pair_matrix.indices.astype(np.int32),
        pair_matrix.data.astype(np.float32),
    )


@jit_compile(inline="always")
def compute_chord_km(points: np.ndarray, source: int, target: int, scale_km: float) -> float:
    """Return the straight-line distance between rows `source` and `target` of `points`.

    If a position is unknown, return `_UNKNOWN_DISTANCE_STEPS * scale_km`.
    """
    x, y, z = (
        points[source, 0] - points[target, 0],
        points[source, 1] - points[target, 1],
        points[source, 2] - points[target, 2],
    )
    return _UNKNOWN_DISTANCE_STEPS * scale_km if np.isnan(x) else np.sqrt(x * x + y * y + z * z)


@jit_compile()
def compute_pairwise_chord_km(points: np.ndarray, scale_km: float) -> np.ndarray:
    """Return the dense matrix of `compute_chord_km` between all `points`."""
    km = np.empty((len(points), len(points)))
    for source in range(len(points)):
        for target in range(len(points)):
            km[source, target] = compute_chord_km(points, source, target, scale_km)
    return km


@jit_compile()
def _compute_prior_totals(
    points: np.ndarray, neighbours: np.ndarray, popularity: np.ndarray, scale_km: float
) -> np.ndarray:
    """Return the prior normalisers with shape (2, POIs), summed over each POI's `neighbours`.

    Row 0 is for transitions and row 1 for co-visits. A POI without a position has all POIs as its neighbours.
    """
    totals = np.full((2, len(points)), 1e-12)
    total_popularity = popularity.sum()
    for poi_index in range(len(points)):
        for is_covisit in range(2):
            totals[is_covisit, poi_index] += (
                np.isnan(points[poi_index, 0]) * total_popularity / (1 + _UNKNOWN_DISTANCE_STEPS) ** (3 - is_covisit)
            )
            for neighbour in neighbours[poi_index]:
                if neighbour >= 0 and neighbour != poi_index:
                    distance_decay = 1 / (1 + compute_chord_km(points, poi_index, neighbour, scale_km) / scale_km)
                    totals[is_covisit, poi_index] += popularity[neighbour] * distance_decay ** (3 - is_covisit)
    return totals
