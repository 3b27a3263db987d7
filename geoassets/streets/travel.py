"""Compute travel times from the `travel_times` table, else the street network, else the straight-line distance."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import polars as pl

from geoassets.common.credit import OSM_CREDIT
from geoassets.common.geo import compute_distance_km, compute_pairwise_km
from geoassets.streets.rides import DETOUR_FACTOR, estimate_ride_minutes, is_ride

if TYPE_CHECKING:
    import shapely

    from geoassets.streets.router import Router

_MAX_FERRY_KMH = 60

RouteSource = Literal["travel_times", "streets", "map_edge_estimate", "straight_line", "ride_estimate"]


class Waypoint(NamedTuple):
    """A position in degrees (NaN if unknown), and the id of the place there, if any."""

    lat: float
    lon: float
    poi_id: str | None = None


@dataclass(frozen=True)
class TravelRoute:
    """A route between two points.

    The `travel_times` table supplies only `minutes`; the other fields then describe the computed walk or ride.
    """

    km: float
    minutes: float
    source: RouteSource
    points: np.ndarray = field(repr=False, compare=False)
    """Longitude and latitude, of shape (n, 2)."""
    credit: str | None = None
    """The attribution to display, if the route is computed from OpenStreetMap's streets."""
    by: Literal["walk", "ride"] = "walk"

    @cached_property
    def line(self) -> "shapely.LineString":
        """The route's geometry; empty if a position is unknown."""
        import shapely

        return shapely.LineString(None if np.isnan(self.points).any() else self.points)

    def to_dict(self) -> dict[str, object]:
        """Return the mode of travel and the points, for drawing on a map."""
        return {"by": self.by, "points": self.points.round(6).tolist()}


class _Legs(NamedTuple):
    minutes: np.ndarray
    is_ride: np.ndarray
    is_too_far: np.ndarray
    """Whether the leg is too long to walk, or has no walking route."""

    @classmethod
    def from_distances(
        cls,
        road_km: np.ndarray,
        walk_m: np.ndarray,
        ferry_minutes: np.ndarray,
        table_minutes: np.ndarray,
        speed_kmh: float,
        max_walk_minutes: float,
    ) -> "_Legs":
        """Classify and time legs from the router's `walk_m` and `ferry_minutes` and the user's `table_minutes`."""
        has_street_route = np.isfinite(walk_m)
        walk_minutes = np.where(has_street_route, walk_m / 1000, road_km) / speed_kmh * 60
        ferry_minutes = np.where(has_street_route, ferry_minutes, 0)
        is_too_far = (walk_minutes > max_walk_minutes) | (np.isinf(walk_m) & (max_walk_minutes < np.inf))
        estimated_minutes = np.where(is_too_far, estimate_ride_minutes(road_km), walk_minutes) + ferry_minutes
        return cls(
            np.where(np.isnan(table_minutes), estimated_minutes, table_minutes),
            is_too_far | is_ride(walk_minutes, ferry_minutes, table_minutes, max_walk_minutes),
            is_too_far,
        )


class TravelModel:
    """Computes a city's routes and travel times on demand, from `travel_times` and the street `network` arrays."""

    def __init__(self, travel_times: pl.DataFrame, network: Mapping[str, np.ndarray]) -> None:
        self._travel_times = travel_times
        self._network = network

    @cached_property
    def _router(self) -> "Router | None":
        if not self._network:
            return None
        from geoassets.streets.router import Router

        return Router(self._network)

    @cached_property
    def _bidirectional_times(self) -> pl.DataFrame:
        """The `travel_times` table, with each one-directional entry also applied in reverse."""
        reversed_times = self._travel_times.select(from_id="to_id", to_id="from_id", travel_time="travel_time")
        return (
            pl.concat([self._travel_times, reversed_times])
            .unique(["from_id", "to_id"], keep="first")
            .drop_nulls()
            .sort("from_id")
        )

    def find_route(
        self, start: Waypoint, end: Waypoint, speed_kmh: float, max_walk_minutes: float = np.inf
    ) -> TravelRoute:
        """Return the route from `start` to `end` when walking at `speed_kmh`.

        A walk longer than `max_walk_minutes` becomes a ride. If a position is unknown, the route has length 0.
        """
        endpoints = np.array([[start.lon, start.lat], [end.lon, end.lat]], dtype=np.float64)
        walk = self._router.find_walk(endpoints) if self._router else None
        road_km = DETOUR_FACTOR * np.nan_to_num(compute_distance_km(*endpoints[0, ::-1], *endpoints[1, ::-1]))
        walk_m_and_ferry_minutes = np.array(walk[:2] if walk else (np.nan, np.nan))
        table_minutes = self._build_table_matrix([start, end])[0, 1]
        leg = _Legs.from_distances(
            road_km,
            walk_m_and_ferry_minutes[0],
            walk_m_and_ferry_minutes[1],
            table_minutes,
            speed_kmh,
            max_walk_minutes,
        )
        route = TravelRoute(
            float(road_km), float(leg.minutes), "ride_estimate" if leg.is_too_far else "straight_line", endpoints
        )
        if walk and walk.metres_on_foot < np.inf and not leg.is_too_far:
            length_km = float(compute_distance_km(*walk.points[:-1, ::-1].T, *walk.points[1:, ::-1].T).sum())
            route = TravelRoute(length_km, route.minutes, "streets", walk.points, OSM_CREDIT)
            if walk.is_estimate:
                km = max(length_km, walk.metres_on_foot / 1000)
                route = replace(route, km=km, source="map_edge_estimate", points=endpoints)
        return replace(
            route,
            source=route.source if np.isnan(table_minutes) else "travel_times",
            by="ride" if leg.is_ride else "walk",
        )

    def compute_minutes_matrix(
        self, waypoints: list[Waypoint], speed_kmh: float, max_walk_minutes: float = np.inf
    ) -> np.ndarray:
        """Return the matrix (n, n) of travel minutes between `waypoints`, as `find_route` computes them."""
        positions = np.array([(waypoint.lon, waypoint.lat) for waypoint in waypoints], dtype=np.float64)
        road_km = DETOUR_FACTOR * np.nan_to_num(compute_pairwise_km(*positions[:, ::-1].T))
        walk_m, ferry_minutes = (
            self._router.compute_walk_matrices(positions) if self._router else np.full((2, 1, 1), np.nan)
        )
        return _Legs.from_distances(
            road_km, walk_m, ferry_minutes, self._build_table_matrix(waypoints), speed_kmh, max_walk_minutes
        ).minutes

    def compute_minutes_lower_bound(
        self, straight_km: np.ndarray, speed_kmh: float, max_walk_minutes: float
    ) -> np.ndarray:
        """Return a lower bound on the travel minutes between points that are `straight_km` apart."""
        if self._travel_times.height:
            return np.zeros_like(straight_km)
        if self._router:
            ferry_kmh = _MAX_FERRY_KMH if self._router.has_ferries else 0
            walk_minutes = straight_km / max(speed_kmh, ferry_kmh) * 60
        else:
            walk_minutes = DETOUR_FACTOR * straight_km / speed_kmh * 60
        return (
            np.minimum(walk_minutes, estimate_ride_minutes(DETOUR_FACTOR * straight_km))
            if max_walk_minutes < np.inf
            else walk_minutes
        )

    def _build_table_matrix(self, waypoints: list[Waypoint]) -> np.ndarray:
        """Return the minutes (n, n) between `waypoints` in the `travel_times` table; NaN where it has no entry."""
        matrix = np.full((len(waypoints), len(waypoints)), np.nan)
        rows_by_poi_id: dict[str | None, list[int]] = {}
        for row, waypoint in enumerate(waypoints):
            rows_by_poi_id.setdefault(waypoint.poi_id, []).append(row)
        for origin, destination, minutes in self._select_table_rows(waypoints):
            for row in rows_by_poi_id[origin]:
                matrix[row, rows_by_poi_id[destination]] = minutes
        return matrix

    def _select_table_rows(self, waypoints: list[Waypoint]) -> list[tuple[str, str, float]]:
        poi_ids = pl.Series([waypoint.poi_id for waypoint in waypoints], dtype=pl.String).drop_nulls().unique()
        if self._travel_times.is_empty() or len(poi_ids) < 2:
            return []
        origins = self._bidirectional_times["from_id"]
        starts, ends = origins.search_sorted(poi_ids, "left"), origins.search_sorted(poi_ids, "right")
        outgoing_times = pl.concat(
            self._bidirectional_times.slice(start, end - start) for start, end in zip(starts, ends, strict=True)
        )
        return outgoing_times.filter(
            pl.col("to_id").is_in(poi_ids.implode()), pl.col("to_id") != pl.col("from_id")
        ).rows()
