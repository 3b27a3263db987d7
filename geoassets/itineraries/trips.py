"""The training data and the queries of itinerary methods."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from geoassets.common.encoding import encode_strings, find_string_indices
from geoassets.common.geo import compute_median_position, compute_pairwise_km, find_nearest_neighbours, to_cartesian_km
from geoassets.common.k_means import find_nearest_centres, fit_k_means

# Chen, Ong and Xie do not list their clusters. With `_K_MEANS_SEED`, the cluster-based methods match their results.
_K_MEANS_RUN_COUNT = 3
_K_MEANS_SEED = 3
_K_MEANS_SAMPLE_SIZE = 5000
MAX_DENSE_POIS = 1000
"""A method that stores dense POI × POI matrices gets only this many POIs, the most visited ones."""
_NEIGHBOUR_COUNT_RANGE = (24, 500)
_MAX_TOTAL_NEIGHBOURS = 2_000_000


class Query(NamedTuple):
    """A route query. `start` and `end` are POI indices."""

    start: int
    end: int
    length: int
    """The number of stops, including both endpoints."""
    user: int = -1
    """The user's index in `Trips.user_ids`, or -1 for an anonymous user."""
    minutes: float = np.nan
    """The duration of the ground-truth trip. Only PersTour reads it."""

    def reindex_endpoints(self, poi_indices: np.ndarray) -> "Query":
        """Return the query with `start` and `end` as positions in the sorted array `poi_indices`."""
        start, end = np.searchsorted(poi_indices, self[:2]).tolist()
        return self._replace(start=start, end=end)


@dataclass(frozen=True, eq=False)
class Atlas:
    """The points of interest (POIs) with their distances, categories and clusters; independent of the trips."""

    pois: pl.DataFrame
    _cluster_cache: dict[bytes, np.ndarray] = field(default_factory=dict, repr=False)

    @cached_property
    def positions(self) -> np.ndarray:
        """Longitude and latitude in degrees, with shape (POIs, 2)."""
        return self.pois.select("lon", "lat").to_numpy()

    @cached_property
    def km(self) -> np.ndarray:
        """Distances with shape (POIs, POIs); zero where a position is unknown."""
        return np.nan_to_num(compute_pairwise_km(self.positions[:, 1], self.positions[:, 0]))

    @cached_property
    def cartesian_km(self) -> np.ndarray:
        """Cartesian coordinates in km, with shape (POIs, 3)."""
        return to_cartesian_km(self.positions[:, 1], self.positions[:, 0])

    @cached_property
    def neighbour_indices(self) -> np.ndarray:
        """The indices of each POI's nearest neighbours; all POIs if there are at most `_NEIGHBOUR_COUNT_RANGE[1]`."""
        neighbour_count = np.clip(_MAX_TOTAL_NEIGHBOURS // max(len(self.cartesian_km), 1), *_NEIGHBOUR_COUNT_RANGE)
        return find_nearest_neighbours(self.cartesian_km, self.cartesian_km, int(neighbour_count))

    @cached_property
    def categories(self) -> np.ndarray:
        """The integer category code of each POI."""
        return encode_strings(self.pois["category"].fill_null(""))[0]

    def compute_clusters(self, is_seen: np.ndarray) -> np.ndarray:
        """Return each POI's cluster, of up to five that k-means fits to the positions of the `is_seen` POIs."""
        if (cache_key := is_seen.tobytes()) not in self._cluster_cache:
            fallback_lon_lat = (compute_median_position(*self.positions.T[::-1]) or (0, 0))[::-1]
            positions = np.where(np.isnan(self.positions), fallback_lon_lat, self.positions)
            sample = positions[is_seen] if is_seen.any() else positions
            sample = sample[:: 1 + len(sample) // _K_MEANS_SAMPLE_SIZE]
            centres = fit_k_means(sample, min(5, len(np.unique(sample, axis=0))), _K_MEANS_RUN_COUNT, _K_MEANS_SEED)
            self._cluster_cache[cache_key] = find_nearest_centres(centres, positions)
        return self._cluster_cache[cache_key]


@dataclass(frozen=True, eq=False)
class Trips:
    """Trajectories as flat arrays with one entry per stop. Each trajectory's stops are contiguous and in order."""

    atlas: Atlas
    user_ids: pl.Series
    trajectory_ids: pl.Series
    trips: np.ndarray
    """The trip index of each stop. "Trip" and "trajectory" are synonyms."""
    users: np.ndarray
    """The user of each stop, as an index into `user_ids`."""
    places: np.ndarray
    """The POI of each stop, as a row index into `atlas.pois`."""
    arrivals: np.ndarray
    """Unix time in seconds; NaN if unknown."""
    stays: np.ndarray
    """Stay durations in seconds."""

    @classmethod
    def from_tables(cls, stops: pl.DataFrame, pois: pl.DataFrame) -> "Trips":
        """Return the trips in the `trajectory_stops` table `stops`, with POIs indexed by their row in `pois`."""
        user_indices, user_ids = encode_strings(stops["user_id"])
        return cls(
            Atlas(pois),
            user_ids,
            stops.filter(pl.col("position") == 1)["trajectory_id"],
            np.cumsum(stops["position"].to_numpy() == 1) - 1,
            user_indices.astype(np.int64),
            find_string_indices(stops["poi_id"], pois["poi_id"]).astype(np.int64),
            (stops["arrived_at"].cast(pl.Int64) / 1e6).to_numpy(),
            (stops["left_at"] - stops["arrived_at"]).dt.total_seconds().fill_null(0).to_numpy().astype(np.float64),
        )

    def filter_stops(self, mask: np.ndarray) -> "Trips":
        """Return a copy with only the stops selected by `mask`. POI indices and ids are unchanged."""
        columns = ("trips", "users", "places", "arrivals", "stays")
        return replace(self, **{name: getattr(self, name)[mask] for name in columns})

    def restrict_to_most_visited(self, extra_poi_indices: Iterable[int]) -> tuple["Trips", np.ndarray]:
        """Return the trips restricted to the most visited POIs and `extra_poi_indices`, and those POIs' indices.

        The POIs of the returned trips are reindexed from 0.
        """
        if self.place_count <= MAX_DENSE_POIS:
            return self, np.arange(self.place_count)
        poi_indices = np.union1d(self.most_visited_indices, np.fromiter(extra_poi_indices, np.int64))
        subset = self.filter_stops(np.isin(self.places, poi_indices))
        return replace(
            subset, atlas=Atlas(self.atlas.pois[poi_indices]), places=np.searchsorted(poi_indices, subset.places)
        ), poi_indices

    @cached_property
    def most_visited_indices(self) -> np.ndarray:
        """The indices of the `MAX_DENSE_POIS` most visited POIs, most visited first."""
        return np.argsort(-self.visitors, kind="stable")[:MAX_DENSE_POIS]

    @property
    def place_count(self) -> int:
        return self.atlas.pois.height

    @cached_property
    def starts(self) -> np.ndarray:
        """Trip i has the stops from `stop_offsets[i]` up to, but excluding, `stop_offsets[i + 1]`."""
        return np.append(np.flatnonzero(np.diff(self.trips, prepend=-1)), len(self.trips))

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of stops of each trip."""
        return np.diff(self.starts)

    @cached_property
    def stop_counts(self) -> np.ndarray:
        """The number of stops at each POI."""
        return np.bincount(self.places, minlength=self.place_count)

    @cached_property
    def clusters(self) -> np.ndarray:
        """The spatial cluster of each POI."""
        return self.atlas.compute_clusters(self.stop_counts > 0)

    @cached_property
    def visitors(self) -> np.ndarray:
        """The number of distinct users of each POI."""
        user_poi_codes = np.sort(self.users * self.place_count + self.places)
        distinct_codes = user_poi_codes[np.diff(user_poi_codes, prepend=-1) != 0]
        return np.bincount(distinct_codes % max(self.place_count, 1), minlength=self.place_count)

    @cached_property
    def mean_stays(self) -> np.ndarray:
        """The mean stay at each POI, in seconds."""
        return np.bincount(self.places, self.stays, self.place_count) / np.maximum(self.stop_counts, 1)

    @cached_property
    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The source and target POI indices of each transition between consecutive stops."""
        is_same_trip = self.trips[1:] == self.trips[:-1]
        return self.places[:-1][is_same_trip], self.places[1:][is_same_trip]

    def route(self, number: int) -> np.ndarray:
        """Return the POI indices of the trip with index `number`."""
        return self.places[self.starts[number] : self.starts[number + 1]]

    def build_query(self, trip_index: int) -> Query:
        """Return the query whose ground truth is the trip at `trip_index`."""
        first_stop = self.starts[trip_index]
        last_stop = self.starts[trip_index + 1] - 1
        stop_slice = slice(first_stop, last_stop + 1)
        minutes = ((self.arrivals[stop_slice] + self.stays[stop_slice]).max() - self.arrivals[first_stop]) / 60
        return Query(
            int(self.places[first_stop]),
            int(self.places[last_stop]),
            int(last_stop - first_stop + 1),
            int(self.users[first_stop]),
            minutes,
        )
