"""The Markov chain of Chen, Ong and Xie, whose transition probabilities factorise over five POI features."""

from functools import cached_property

import numpy as np

from geoassets.itineraries.method import MAX_PREDICTED_STOPS, Planner
from geoassets.itineraries.solver.problem import build_route_problem
from geoassets.itineraries.solver.solve import find_most_likely_walk
from geoassets.itineraries.trips import Query, Trips

_BIN_COUNT = 5


def compute_log_bins(values: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    """Return the bin of each value, of five log-spaced bins. The first bin extends down to 0.

    The bins span the powers of ten that enclose `values[is_seen]`.
    """
    log_values = np.log10(np.maximum(values, 1))
    min_exponent, max_exponent = np.floor(log_values[is_seen].min()), np.ceil(log_values[is_seen].max())
    return np.searchsorted(np.linspace(min_exponent, max_exponent, _BIN_COUNT + 1)[1:-1], log_values, side="right")


def compute_transition_probabilities(trips: Trips, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the transition probabilities from the POI indices `sources` to `targets`, which are broadcast.

    The probabilities of each source sum to one over the POIs seen in training.
    """
    is_seen = trips.stop_counts > 0
    if not is_seen.any():
        return np.zeros(np.broadcast(sources, targets).shape)
    features = (
        trips.atlas.categories,
        trips.clusters,
        *(compute_log_bins(values, is_seen) for values in (trips.visitors, trips.stop_counts, trips.mean_stays)),
    )
    level_counts = tuple(max(_BIN_COUNT, feature.max() + 1) for feature in features)
    group_by_poi = np.ravel_multi_index(features, level_counts)
    group_sizes = np.bincount(group_by_poi[is_seen], minlength=np.prod(level_counts))
    # A group is the set of POIs with equal values of all five features. Its POIs share its weight, so a source's
    # normaliser is the sum over the non-empty groups.
    weights = np.ones(())
    normalisers = (group_sizes > 0).reshape(level_counts).astype(np.float64)
    within_group_weights = np.ones(len(group_by_poi))
    for feature, level_count in zip(features, level_counts, strict=True):
        level_pairs = feature[trips.steps[0]].astype(np.int64) * level_count + feature[trips.steps[1]]
        level_transitions = (
            np.bincount(level_pairs, minlength=level_count * level_count).reshape(level_count, level_count) + 1.0
        )
        level_transitions /= level_transitions.sum(axis=1, keepdims=True)
        weights = weights * level_transitions[feature[sources], feature[targets]]
        within_group_weights = within_group_weights * level_transitions[feature, feature]
        normalisers = np.tensordot(normalisers, level_transitions, (0, 1))
    other_member_counts = group_sizes[group_by_poi] - is_seen
    normalisers = normalisers.ravel()[group_by_poi] + within_group_weights * (
        other_member_counts / np.maximum(group_sizes[group_by_poi] - 1, 1) - (group_sizes[group_by_poi] > 0)
    )
    weights /= np.maximum(group_sizes[group_by_poi[targets]] - (group_by_poi[sources] == group_by_poi[targets]), 1)
    return weights * (sources != targets) / np.where(normalisers > 1e-15, normalisers, 1)[sources]


def compute_transition_matrix(trips: Trips) -> np.ndarray:
    """Return all transition probabilities, with shape (from POI, to POI)."""
    poi_indices = np.arange(trips.place_count)
    return compute_transition_probabilities(trips, poi_indices[:, None], poi_indices)


class MarkovPath(Planner):
    """Predicts the most likely route without repeated POIs."""

    name = "markov_path"

    @cached_property
    def log_transitions(self) -> np.ndarray:
        return np.log(np.maximum(compute_transition_matrix(self.trips), 1e-300))

    def gains(self, query: Query) -> np.ndarray:
        return self.log_transitions


class RepeatingWalkPlanner(Planner):
    """Mixin that predicts the most likely walk, which may repeat intermediate POIs."""

    supports_requests = False

    def predict(self, query: Query) -> tuple[list[int], bool]:
        problem = build_route_problem(
            self.mask_gains(self.gains(query), query), *query[:2], min(query.length, MAX_PREDICTED_STOPS) - 1
        )
        return find_most_likely_walk(problem) or [query.start, query.end], True


class Markov(RepeatingWalkPlanner, MarkovPath):
    """Predicts the most likely walk under the Markov chain."""

    name = "markov"
