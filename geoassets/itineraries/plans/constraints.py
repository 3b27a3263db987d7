"""The POIs that a request fixes: its endpoints, and those to include or exclude."""

from dataclasses import dataclass
from typing import NamedTuple

from geoassets.common.errors import UserError
from geoassets.itineraries.plans.request import Request
from geoassets.mining.catalogue import PlaceCatalogue
from geoassets.options.plan import MAX_STOPS
from geoassets.options.types import PlaceOrCoordinates
from geoassets.streets.travel import Waypoint

BASE_INDEX = -1
"""Sentinel POI index of a base: a point where a route starts or ends, but that is not visited."""


class Endpoint(NamedTuple):
    """The start or end of a route. `poi_index` is a POI index or `BASE_INDEX`."""

    poi_index: int
    waypoint: Waypoint
    name: str

    @classmethod
    def from_point(
        cls, point: PlaceOrCoordinates, catalogue: PlaceCatalogue, is_base: bool, base_name: str
    ) -> "Endpoint":
        """Return the endpoint at `point`, which names a POI or gives coordinates.

        Coordinates are always a base, named `base_name`. A POI is a base only if `is_base`.
        """
        if not isinstance(point, str | int):
            return cls(BASE_INDEX, catalogue.resolve_waypoint(point), base_name)
        poi_index = catalogue.find_index(point)
        return cls(BASE_INDEX if is_base else poi_index, catalogue.waypoints[poi_index], catalogue.names[poi_index])


@dataclass(frozen=True, slots=True)
class Constraints:
    """The endpoints of a request and its required and excluded POIs, as indices into the catalogue."""

    start: Endpoint
    end: Endpoint | None
    has_distinct_end: bool
    """False for a free end and for a round trip, both of which end at an extra node of the problem."""
    required_indices: list[int]
    """The POIs in `request.include`, other than the endpoints."""
    excluded_indices: list[int]

    @classmethod
    def from_request(cls, request: Request, catalogue: PlaceCatalogue) -> "Constraints":
        """Return the constraints of `request`, resolved in `catalogue`. Raise `UserError` if they conflict."""
        start = Endpoint.from_point(request.start, catalogue, bool(request.days), "Base")
        end = None if request.end is None else Endpoint.from_point(request.end, catalogue, bool(request.days), "End")
        if is_round_trip := end is not None and end.waypoint == start.waypoint:
            end = start
        endpoint_indices = (start.poi_index, (end or start).poi_index)
        required_indices = [
            poi_index
            for poi_index in dict.fromkeys(catalogue.find_indices(request.include))
            if poi_index not in endpoint_indices
        ]
        excluded_indices = catalogue.find_indices(request.exclude)
        if conflicting_indices := set(excluded_indices) & {*endpoint_indices, *required_indices}:
            poi_index = next(iter(conflicting_indices))
            raise UserError(f"{catalogue.names[poi_index]} is in exclude and also in start, end or include.")
        min_stops = len(required_indices) + 1 + (end is not None)
        max_stops = request.stops or MAX_STOPS * (request.days or 1)
        if min_stops > max_stops:
            raise UserError(
                f"start, end and include require {min_stops} stops, which exceeds the limit of {max_stops}."
            )
        if is_round_trip and request.stops == 2:
            raise UserError("A round trip requires stops >= 3, got 2: the start and the end each count as a stop.")
        return cls(start, end, end is not None and not is_round_trip, required_indices, excluded_indices)

    @property
    def endpoints(self) -> list[Endpoint]:
        """The start, and the end if it is a different point."""
        return [self.start, self.end] if self.end and self.has_distinct_end else [self.start]

    @property
    def named_indices(self) -> list[int]:
        """The POI indices of the endpoints, followed by those of the required POIs."""
        return [*(end.poi_index for end in self.endpoints), *self.required_indices]
