"""The nodes of a request's route problem, with their stays, travel times and opening hours."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from math import inf

import numpy as np

from geoassets.catalog.day_schedule import MINUTES_PER_DAY
from geoassets.catalog.place_hours import OpeningWindows, get_minute_of_day
from geoassets.common.errors import UserError
from geoassets.common.geo import compute_distance_km
from geoassets.itineraries.plans.constraints import BASE_INDEX, Constraints, Endpoint
from geoassets.itineraries.plans.places import CityPlaces
from geoassets.itineraries.plans.request import Request
from geoassets.streets.travel import Waypoint

ALWAYS_OPEN_WINDOWS = OpeningWindows([(0, inf)], [])
_DAY_END_MINUTE = 4 * 60
"""A window that opens at or after 04:00 on the following date belongs to the next day."""
_MIN_STAY_MINUTES = 10


@dataclass(frozen=True, eq=False)
class ProblemNodes:
    """The nodes in order: the start, a distinct end if any, the required POIs and the candidates.

    For a round trip or a free end (`constraints.end` is None), an extra last node is the end.
    """

    request: Request
    constraints: Constraints
    city: CityPlaces
    candidate_indices: np.ndarray

    @cached_property
    def poi_indices(self) -> np.ndarray:
        """The POI index of each node, or `BASE_INDEX` for an endpoint that is not visited."""
        named_indices = self.constraints.named_indices
        extra_end = [] if self.constraints.has_distinct_end else named_indices[:1]
        return np.concatenate([named_indices, self.candidate_indices, extra_end]).astype(np.int64)

    @property
    def end_node(self) -> int:
        """The index of the end node."""
        return 1 if self.constraints.has_distinct_end else len(self.poi_indices) - 1

    @property
    def is_required(self) -> np.ndarray:
        """A mask of the intermediate nodes that every route must visit."""
        is_required = np.zeros(len(self.poi_indices), dtype=np.bool_)
        is_required[len(self.constraints.endpoints) : len(self.constraints.named_indices)] = True
        return is_required

    def get_waypoint(self, node: int) -> Waypoint:
        """Return the waypoint of `node`."""
        poi_index = self.poi_indices[node]
        return (
            self._get_endpoint(node).waypoint if poi_index == BASE_INDEX else self.city.catalogue.waypoints[poi_index]
        )

    def get_name(self, node: int) -> str:
        """Return the display name of `node`."""
        poi_index = self.poi_indices[node]
        return self._get_endpoint(node).name if poi_index == BASE_INDEX else self.city.catalogue.names[poi_index]

    def _get_endpoint(self, node: int) -> Endpoint:
        return self.constraints.endpoints[-1 if node else 0]

    @cached_property
    def travel_minutes(self) -> np.ndarray:
        """Travel minutes between all nodes. Reaching a free end takes no time."""
        waypoints = [self.get_waypoint(node) for node in range(len(self.poi_indices))]
        minutes = self.city.travel.compute_minutes_matrix(
            waypoints, self.request.speed_kmh, self.request.walk_limit_minutes
        )
        minutes[:, self.end_node] *= self.constraints.end is not None
        return minutes

    @cached_property
    def openings(self) -> list[list[OpeningWindows]]:
        """Opening windows by node and day; empty if the request has no start time.

        No default hours are assumed for the endpoints, which the user chose.
        """
        if self.request.at is None:
            return []
        openings = []
        endpoint_count = len(self.constraints.endpoints)
        for node, poi_index in enumerate(self.poi_indices.tolist()):
            if poi_index == BASE_INDEX or node == self.end_node >= endpoint_count:
                openings.append([ALWAYS_OPEN_WINDOWS] * (self.request.days or 1))
                continue
            daily_openings = compute_daily_openings(self.request, self.city, poi_index, node >= endpoint_count)
            is_required_but_closed = node < len(self.constraints.named_indices) and not any(
                opening.windows for opening in daily_openings
            )
            openings.append(
                compute_daily_openings(self.request, self.city, poi_index, False)
                if is_required_but_closed
                else daily_openings
            )
        return openings

    @cached_property
    def stay_minutes(self) -> np.ndarray:
        """The stay at each node in minutes. Estimates are shortened to fit the day; a POI's `stay_minutes` is not."""
        request = self.request
        endpoint_count = len(self.constraints.endpoints)
        stays = np.where(self.poi_indices == BASE_INDEX, 0, self.city.stay_minutes[self.poi_indices])
        stays[self.end_node] *= self.constraints.has_distinct_end
        max_stay_minutes = np.full(len(stays), inf)
        for node, daily_openings in enumerate(self.openings):
            longest_window_minutes = max(
                (closes - opens for opening in daily_openings for opens, closes in opening.windows), default=0
            )
            max_stay_minutes[node] = (
                longest_window_minutes
                if longest_window_minutes >= (_MIN_STAY_MINUTES if node < endpoint_count else stays[node] / 2)
                else inf
            )
        max_stay_minutes[:endpoint_count] = max_stay_minutes[:endpoint_count].clip(
            max=request.budget_minutes / 2 / endpoint_count
        )
        if lunch := request.resolve_lunch():
            minutes_until_lunch = lunch.latest_start - next(iter(self.openings[0][0].windows), (0, 0))[0]
            max_stay_minutes[0] = min(
                max_stay_minutes[0], minutes_until_lunch if minutes_until_lunch >= stays[0] / 2 else inf
            )
        is_estimate = self.city.catalogue.table["stay_minutes"].is_null().to_numpy()[self.poi_indices]
        return np.where(is_estimate, np.minimum(stays, 5 * np.floor(max_stay_minutes / 5).clip(min=1)), stays)


def compute_daily_openings(
    request: Request, city: CityPlaces, poi_index: int, assume_default_hours: bool = True
) -> list[OpeningWindows]:
    """Return the opening windows of `poi_index` on each day of `request`, which must have a start time."""
    assert request.at is not None
    openings = []
    horizon_minutes = min(request.budget_minutes, 2 * MINUTES_PER_DAY)
    next_day_start_minutes = MINUTES_PER_DAY + _DAY_END_MINUTE - get_minute_of_day(request.at)
    for day in range(request.days or 1):
        opening = city.hours.compute_windows(
            poi_index, request.at + timedelta(days=day), horizon_minutes, assume_default_hours
        )
        # Drop the next day's windows, so that a plan never waits overnight.
        openings.append(
            opening._replace(windows=[window for window in opening.windows if window[0] < next_day_start_minutes])
        )
    return openings


def compute_min_detour_minutes(request: Request, constraints: Constraints, city: CityPlaces) -> np.ndarray:
    """Return, for each POI, a lower bound on the travel minutes from the start to the end via that POI."""
    endpoints = [constraints.start, *filter(None, [constraints.end])]
    required_waypoints = [city.catalogue.waypoints[poi_index] for poi_index in constraints.required_indices]
    if np.isnan(
        [waypoint.lat for waypoint in (*(endpoint.waypoint for endpoint in endpoints), *required_waypoints)]
    ).any():
        raise UserError(
            "hours requires the coordinates of the places in start, end and include. Add them in a pois file."
        )
    lon, lat = city.atlas.positions.T
    endpoint_distances_km = [compute_distance_km(*endpoint.waypoint[:2], lat, lon) for endpoint in endpoints]
    return np.sum(
        [
            city.travel.compute_minutes_lower_bound(km, request.speed_kmh, request.walk_limit_minutes)
            for km in endpoint_distances_km
        ],
        axis=0,
    )
