"""Users' visit histories, as the flat arrays that the rankers read."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse

from geoassets.common.arrays import get_csr_arrays
from geoassets.common.jit import jit_compile
from geoassets.recommend.dataset import Dataset

WEIGHTING_UNIFORM, WEIGHTING_RECENCY, WEIGHTING_TRIP, WEIGHTING_LAST, WEIGHTING_FREQUENCY = range(5)
"""The columns of `Histories.weights`.

In order: uniform, decaying with each later visit, only the current trip, only the last place, and by visit count.
"""
OMIT_NO_PLACE = -1
"""A sentinel in the `omitted_places` of `Histories.from_leave_one_out` that yields the full history."""
MAX_HISTORY_PLACES = 200
"""Features use only this many of a history's most recent places. All of its places still count as visited."""
_RECENCY_DECAY = 0.75


@dataclass(frozen=True)
class Timeline:
    """All visits as flat arrays, sorted by user and time."""

    places: np.ndarray
    days: np.ndarray
    """Days since 1970, with the time of day as the fraction; NaN if unknown."""
    has_time: np.ndarray
    place_count: int
    trip_gap_days: float
    """A longer gap between two visits starts a new trip."""

    @classmethod
    def from_dataset(cls, dataset: Dataset, trip_gap_hours: float) -> "Timeline":
        """Return the timeline of `dataset`, in which a gap of more than `trip_gap_hours` starts a new trip."""
        days = (dataset.visits["time"].cast(pl.Int64) / 86_400e6).to_numpy()
        return cls(
            dataset.places.astype(np.int32),
            days.astype(np.float64),
            dataset.visits["has_time"].to_numpy().copy(),
            dataset.shape[1],
            trip_gap_hours / 24,
        )

    def select_visits(self, visit_indices: np.ndarray | slice) -> "Timeline":
        """Return a timeline of only the visits at `visit_indices`."""
        return Timeline(
            self.places[visit_indices],
            self.days[visit_indices],
            self.has_time[visit_indices],
            self.place_count,
            self.trip_gap_days,
        )

    def append_places(self, places: list[int]) -> "Timeline":
        """Return the timeline with undated visits to `places` appended."""
        return replace(
            self,
            places=np.append(self.places, np.array(places, dtype=np.int32)),
            days=np.append(self.days, np.full(len(places), np.nan)),
            has_time=np.append(self.has_time, np.zeros(len(places), dtype=bool)),
        )


@dataclass(frozen=True)
class Histories:
    """A batch of histories, each a range of consecutive visits of one user."""

    offsets: np.ndarray
    """History i lists its distinct places, latest first, in `places[offsets[i]:offsets[i + 1]]`."""
    places: np.ndarray
    visit_counts: np.ndarray
    """The history's number of visits to each entry of `places`."""
    weights: np.ndarray
    """One row per entry of `places`, and one column per weighting. In each column, a history's weights sum to 1."""
    total_visit_counts: np.ndarray
    """The number of visits in each history."""
    last_day: np.ndarray
    """The time of each history's last visit, in days since 1970; NaN if unknown."""
    query_features: np.ndarray
    """Histories × features of the history itself, on which the softmax model's weights depend.

    The columns are a constant, and transforms of the visit count, the time span, the current trip's length, the time of
    day and the place count.
    """
    place_count: int

    @classmethod
    def from_ranges(cls, timeline: Timeline, start_indices: np.ndarray, end_indices: np.ndarray) -> "Histories":
        """Return one history for each range `start_indices[i]:end_indices[i]` of the visits in `timeline`."""
        offsets, places, visit_counts, weights, summaries = _summarise_histories(
            timeline.places,
            timeline.days,
            start_indices.astype(np.int64),
            end_indices.astype(np.int64),
            timeline.place_count,
            timeline.trip_gap_days,
        )
        last_day, span_days, trip_length = summaries.T
        has_time = (
            np.append(timeline.has_time, False)[end_indices - 1] & (end_indices > start_indices) & np.isfinite(last_day)
        )
        query_features = [
            np.ones(len(start_indices)),
            np.log1p(end_indices - start_indices) - 1.8,
            np.log1p(np.nan_to_num(span_days)) / 3 - 1,
            np.log(np.maximum(trip_length, 1)) - 0.5,
            np.where(has_time, np.abs((last_day - 1 / 24) % 1 * 24 - 11) / 4 - 1, 0),
            np.log1p(np.diff(offsets)) - 1.5,
        ]
        return cls(
            offsets,
            places,
            visit_counts,
            weights,
            end_indices - start_indices,
            last_day,
            np.stack(query_features, axis=1),
            timeline.place_count,
        )

    @classmethod
    def from_users(cls, timeline: Timeline, dataset: Dataset, users: np.ndarray) -> "Histories":
        """Return the full history of each of `users`. `timeline` must be that of `dataset`."""
        return cls.from_ranges(timeline, dataset.user_starts[users], dataset.user_starts[users + 1])

    @classmethod
    def from_leave_one_out(cls, timeline: Timeline, omitted_places: list[int]) -> "Histories":
        """Return one history per entry of `omitted_places`: a user's `timeline` without the visits to that place."""
        visit_indices = [np.flatnonzero(timeline.places != poi_index) for poi_index in omitted_places]
        offsets = np.cumsum([0, *map(len, visit_indices)])
        return cls.from_ranges(timeline.select_visits(np.concatenate(visit_indices)), offsets[:-1], offsets[1:])

    def __len__(self) -> int:
        return len(self.query_features)

    def to_matrix(self, values: np.ndarray) -> sparse.csr_matrix:
        """Return `values`, one per entry of `places`, as a histories × places matrix.

        The arrays are copied, because scipy sorts entries in place.
        """
        return sparse.csr_matrix((values, self.places, self.offsets), shape=(len(self), self.place_count), copy=True)

    def discard_order(self) -> "Histories":
        """Return the histories with uniform weights instead of those that depend on visit order."""
        weights = self.weights.copy()
        weights[:, [WEIGHTING_RECENCY, WEIGHTING_TRIP, WEIGHTING_LAST]] = weights[:, [WEIGHTING_UNIFORM]]
        return replace(self, weights=weights)

    def sum_per_history(self, values: np.ndarray) -> np.ndarray:
        """Return each history's sum of `values`, which has one value per entry of `places`."""
        return np.bincount(np.repeat(np.arange(len(self)), np.diff(self.offsets)), values, len(self)).astype(np.float32)

    def compute_mean_similarity(
        self, known_vectors: sparse.csr_matrix, candidate_vectors: sparse.csr_matrix, candidates: np.ndarray
    ) -> np.ndarray:
        """Return the mean similarity of each history's places to each of its `candidates`.

        A similarity is the dot product of a row of `known_vectors` with a row of `candidate_vectors`.
        """
        csr_arrays = get_csr_arrays(known_vectors), get_csr_arrays(candidate_vectors)
        return _compute_mean_similarity(
            self.offsets, self.places, self.weights, *csr_arrays, known_vectors.shape[1], candidates
        )

    def contains_candidates(self, candidates: np.ndarray) -> np.ndarray:
        """Return whether each of `candidates` (histories × candidates) is in its history."""
        return _contains_candidates(self.offsets, self.places, candidates, self.place_count)


@jit_compile()
def _summarise_histories(
    places: np.ndarray,
    days: np.ndarray,
    start_indices: np.ndarray,
    end_indices: np.ndarray,
    place_count: int,
    gap_days: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the offsets, places, visit counts and weights, and each history's (last day, span, trip length)."""
    capacity = np.minimum(end_indices - start_indices, place_count).sum()
    offsets = np.zeros(len(start_indices) + 1, dtype=np.int32)
    distinct_places = np.empty(capacity, dtype=np.int32)
    visit_counts = np.zeros(capacity, dtype=np.float32)
    weights = np.zeros((capacity, 5), dtype=np.float32)
    summaries = np.full((len(start_indices), 3), np.nan)
    entry_by_place = np.full(place_count, -1, dtype=np.int64)
    entry_count = 0
    for query in range(len(start_indices)):
        recency_weight = 1.0
        trip_length = 0
        is_same_trip = True
        for visit in range(end_indices[query] - 1, start_indices[query] - 1, -1):
            if visit < end_indices[query] - 1:
                is_same_trip &= days[visit + 1] - days[visit] <= gap_days
            if entry_by_place[places[visit]] < offsets[query]:
                entry_by_place[places[visit]] = entry_count
                distinct_places[entry_count] = places[visit]
                weights[entry_count, WEIGHTING_UNIFORM] = 1
                weights[entry_count, WEIGHTING_TRIP] = is_same_trip
                weights[entry_count, WEIGHTING_LAST] = visit == end_indices[query] - 1
                entry_count += 1
            visit_counts[entry_by_place[places[visit]]] += 1
            weights[entry_by_place[places[visit]], WEIGHTING_RECENCY] += recency_weight
            weights[entry_by_place[places[visit]], WEIGHTING_FREQUENCY] += 1
            # Without dates the order is arbitrary, so the weight does not decay.
            recency_weight *= 1 if np.isnan(days[visit]) else _RECENCY_DECAY
            trip_length += is_same_trip
        offsets[query + 1] = entry_count
        summaries[query, 2] = trip_length
        if entry_count > offsets[query]:
            summaries[query, 0] = days[end_indices[query] - 1]
            summaries[query, 1] = days[end_indices[query] - 1] - days[start_indices[query]]
            for weighting in range(5):
                column = weights[offsets[query] : entry_count, weighting]
                column[MAX_HISTORY_PLACES:] = 0
                total = column.sum()
                for entry in range(len(column)):
                    column[entry] /= total
    return offsets, distinct_places[:entry_count], visit_counts[:entry_count], weights[:entry_count], summaries


@jit_compile()
def _contains_candidates(
    offsets: np.ndarray, places: np.ndarray, candidates: np.ndarray, place_count: int
) -> np.ndarray:
    is_contained = np.zeros(candidates.shape, dtype=np.bool_)
    last_seen_query = np.full(place_count + 1, -1, dtype=np.int32)
    for query in range(len(candidates)):
        for entry in range(offsets[query], offsets[query + 1]):
            last_seen_query[places[entry]] = query
        for slot in range(candidates.shape[1]):
            is_contained[query, slot] = last_seen_query[candidates[query, slot]] == query
    return is_contained


@jit_compile(fastmath=True)
def _compute_mean_similarity(
    offsets: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    known_vectors: tuple,
    candidate_vectors: tuple,
    dimensions: int,
    candidates: np.ndarray,
) -> np.ndarray:
    """Implement `Histories.compute_mean_similarity`. The vectors are CSR arrays: (indptr, indices, data)."""
    means = np.zeros(candidates.shape, dtype=np.float32)
    if not dimensions:
        return means
    mean_history_vector = np.zeros(dimensions, dtype=np.float32)
    for query in range(len(candidates)):
        mean_history_vector[:] = 0
        for entry in range(offsets[query], offsets[query + 1]):
            for position in range(known_vectors[0][places[entry]], known_vectors[0][places[entry] + 1]):
                mean_history_vector[known_vectors[1][position]] += (
                    weights[entry, WEIGHTING_UNIFORM] * known_vectors[2][position]
                )
        for slot in range(candidates.shape[1]):
            row = max(candidates[query, slot], 0)
            total = np.float32(0)
            for position in range(candidate_vectors[0][row], candidate_vectors[0][row + 1]):
                total += mean_history_vector[candidate_vectors[1][position]] * candidate_vectors[2][position]
            means[query, slot] = total
    return means
