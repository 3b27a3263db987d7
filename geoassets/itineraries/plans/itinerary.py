"""The result types of itinerary planning."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from geoassets.catalog.place_hours import CHECK_HOURS_NOTE
from geoassets.common.credit import merge_credits
from geoassets.itineraries.plans.export import save_itineraries
from geoassets.itineraries.plans.places import CityPlaces
from geoassets.streets.travel import TravelRoute, Waypoint

_STOP_COLUMNS = pl.Schema(
    {
        "position": pl.Int64(),
        **dict.fromkeys(("poi_id", "name"), pl.String()),
        **dict.fromkeys(("lat", "lon"), pl.Float64()),
        "arrives_at": pl.Datetime("us"),
        **dict.fromkeys(("walk_km", "walk_minutes", "wait_minutes", "arrival_minutes", "stay_minutes"), pl.Float64()),
        **dict.fromkeys(("travel_source", "kind", "by", "note"), pl.String()),
    }
)


@dataclass(frozen=True)
class TimetableEntry:
    """One stop, with the path that leads to it. The first stop and lunch have no path."""

    kind: str
    """One of "place", "lunch" and "base" (a start or end that is not visited, such as a hotel)."""
    name: str
    waypoint: Waypoint
    inbound_route: TravelRoute | None
    wait_minutes: float
    arrival_minutes: float
    stay_minutes: float
    needs_hours_check: bool = False
    """Whether the place is only assumed to be open for the whole stay, so that the traveller should check."""
    includes_lunch: bool = False

    @property
    def note(self) -> str | None:
        """`needs_hours_check` and `includes_lunch` as text, or None if neither is set."""
        notes = {CHECK_HOURS_NOTE: self.needs_hours_check, "lunch there": self.includes_lunch}
        return ", ".join(text for text, is_set in notes.items() if is_set) or None


@dataclass(frozen=True)
class Itinerary:
    """A planned route for one day."""

    poi_ids: list[str]
    """The POIs in visiting order, excluding a base and lunch."""
    method: str
    score: float
    """The value of the method's objective."""
    is_optimal: bool
    """Whether it is proven that no route scores higher, other than those ranked above it in the same result."""
    starts_at: datetime | None
    withheld_names: list[str] = field(repr=False)
    """The names of the places, withheld for privacy, that the request gave as a base or as stops."""
    _city: CityPlaces = field(repr=False, compare=False)
    _build_timetable: Callable[[], list[TimetableEntry]] = field(repr=False, compare=False)

    @cached_property
    def legs(self) -> list[TimetableEntry]:
        """The scheduled stops, computed on first access."""
        return self._build_timetable()

    @cached_property
    def stops(self) -> pl.DataFrame:
        """One row per stop. `arrival_minutes` counts from the start; `arrives_at` is null without a start time.

        `walk_km` and `walk_minutes` describe the travel to the stop, even if the travel mode, `by`, is "ride".
        """
        rows = [
            (
                *(position, entry.waypoint.poi_id, entry.name, entry.waypoint.lat, entry.waypoint.lon),
                self.starts_at and self.starts_at + timedelta(seconds=round(60 * entry.arrival_minutes)),
                *((entry.inbound_route.km, entry.inbound_route.minutes) if entry.inbound_route else (0, 0)),
                *(entry.wait_minutes, entry.arrival_minutes, entry.stay_minutes),
                *(
                    entry.inbound_route and entry.inbound_route.source,
                    entry.kind,
                    entry.inbound_route and entry.inbound_route.by,
                    entry.note,
                ),
            )
            for position, entry in enumerate(self.legs, 1)
        ]
        return pl.DataFrame(rows, _STOP_COLUMNS, orient="row").fill_nan(None)

    @property
    def points(self) -> np.ndarray:
        """The polyline of the whole route, as rows of (longitude, latitude)."""
        paths = [entry.inbound_route.points for entry in self.legs if entry.inbound_route]
        return np.concatenate([paths[0][:1], *(points[1:] for points in paths)])

    @property
    def credit(self) -> str | None:
        """The attribution to display if the paths or the POIs come from OpenStreetMap."""
        path_credits = (entry.inbound_route.credit for entry in self.legs if entry.inbound_route)
        return merge_credits([*path_credits, self._city.catalogue.get_credit(self.poi_ids)])

    @property
    def timezone(self) -> str | None:
        """The name of the time zone of the itinerary's local times."""
        return self._city.hours.calendar.timezone

    @property
    def distance_km(self) -> float:
        """The total distance, including rides."""
        return float(self.stops["walk_km"].sum())

    @property
    def walked_km(self) -> float:
        """The distance on foot."""
        return float(self.stops.filter(by="walk")["walk_km"].sum())

    @property
    def duration_minutes(self) -> float:
        """The time from the start to the end of the last stay."""
        return self.legs[-1].arrival_minutes + self.legs[-1].stay_minutes

    @property
    def ways(self) -> list[dict[str, Any]]:
        """The paths between consecutive stops, as dicts, omitting those with an unknown position."""
        return [
            entry.inbound_route.to_dict()
            for entry in self.legs
            if entry.inbound_route and np.isfinite(entry.inbound_route.points).all()
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the summary attributes and the stops as a dict."""
        fields = ("poi_ids", "method", "score", "is_optimal", "distance_km", "walked_km", "duration_minutes", "credit")
        return {name: getattr(self, name) for name in fields} | {"stops": self.stops.to_dicts()}

    def save(self, path: str | Path, *, include_withheld: bool = False) -> None:
        """Write GeoJSON, GPX or iCalendar, by the suffix of `path`. A withheld POI requires `include_withheld`."""
        save_itineraries([self], Path(path), include_withheld)


class Itineraries(list[Itinerary]):
    """The days of a multi-day plan, or the best alternative routes for one request."""

    def save(self, path: str | Path, *, include_withheld: bool = False) -> None:
        """Write all itineraries to one file, as `Itinerary.save` does."""
        save_itineraries(self, Path(path), include_withheld)
