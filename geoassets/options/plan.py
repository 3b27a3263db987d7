"""The options of a plan."""

from dataclasses import KW_ONLY, dataclass
from datetime import date, datetime
from typing import Annotated

from geoassets.options.fields import Option
from geoassets.options.traveller import TRAVELLER_PANEL, TravellerOptions, UserId
from geoassets.options.types import DayHours, PlaceIdsOrNames, PlaceOrCoordinates

MAX_STOPS, MAX_DAYS, MAX_ROUTES = 60, 14, 50
MAX_HOURS = 18
"""The maximum duration of one day's plan."""
MAX_HTTP_SEARCH_SECONDS = 10
DEFAULT_SPEED_KMH = 4.0
_DAYS_PANEL = "Several days"


@dataclass(frozen=True, eq=False, repr=False)
class RouteOptions(TravellerOptions):
    """The options of a single route, which `City.plan` takes."""

    start: Annotated[PlaceOrCoordinates, Option("The first stop, by id or name, or a base as LAT,LON.")]
    end: Annotated[
        PlaceOrCoordinates | None,
        Option("The last stop, in the same forms as start. By default the planner chooses it."),
    ] = None
    stops: Annotated[
        int | None, Option("The number of stops, including start and end.", minimum=2, maximum=MAX_STOPS)
    ] = None
    _: KW_ONLY
    round_trip: Annotated[bool, Option("End at the start.")] = False
    hours: Annotated[
        float | None,
        Option("The time budget for travel, waiting, lunch and stays.", exclusive_minimum=0, maximum=MAX_HOURS),
    ] = None
    at: Annotated[
        datetime | str | None,
        Option(
            'The start time in the city, such as "2026-05-16 9:30", "tomorrow 9:30" or now. Opening hours then apply.'
        ),
    ] = None
    lunch: Annotated[
        str | bool | None,
        Option(
            "The lunch start and minutes, such as 12:30/60, 12:00-14:00/45 or none. "
            "By default a long day has 60 minutes.",
            panel=TRAVELLER_PANEL,
        ),
    ] = "auto"
    speed_kmh: Annotated[
        float, Option("The walking speed in km/h.", minimum=0.1, maximum=2000, flags=("--speed", "--speed-kmh"))
    ] = DEFAULT_SPEED_KMH
    max_walk_minutes: Annotated[
        float | None,
        Option(
            "The maximum walk between stops, in minutes; longer legs are rides. By default 30.",
            minimum=0,
            panel=TRAVELLER_PANEL,
        ),
    ] = None
    include: Annotated[PlaceIdsOrNames, Option("Places that must be stops, such as 1,2.", panel=TRAVELLER_PANEL)] = ()
    exclude: Annotated[PlaceIdsOrNames, Option("Places that must not be stops.", panel=TRAVELLER_PANEL)] = ()
    user_id: UserId = None
    revisit: Annotated[bool, Option("Allow visited places as stops.", panel=TRAVELLER_PANEL)] = False
    new_places: Annotated[bool, Option("Allow new places as stops.", panel=TRAVELLER_PANEL)] = False
    method: Annotated[
        str, Option("The planning method: a published one, such as markov_path, or my.py:Class (not over HTTP).")
    ] = "default"
    time_limit: Annotated[
        float | None,
        Option(
            "The search timeout in seconds, after which the best route found is returned.",
            exclusive_minimum=0,
            http_maximum=MAX_HTTP_SEARCH_SECONDS,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PlanOptions(RouteOptions):
    """The options of `City.plans`, `geoassets plan` and `POST /cities/{city}/plans`: several routes, or days."""

    k: Annotated[
        int,
        Option(
            "The number of routes, which differ in their places.",
            minimum=1,
            maximum=MAX_ROUTES,
            http_maximum=10,
            flags=("-k", "--routes"),
        ),
    ] = 1
    days: Annotated[
        int | None,
        Option("The number of days, each a round trip from start.", minimum=1, maximum=MAX_DAYS, panel=_DAYS_PANEL),
    ] = None
    first_day: Annotated[
        date | str | None,
        Option(
            "The first date, such as 2026-05-16, today or friday. By default, the city's tomorrow.", panel=_DAYS_PANEL
        ),
    ] = None
    day_hours: Annotated[
        DayHours | None, Option("Each day's start and end time. By default 09:00-18:00.", panel=_DAYS_PANEL)
    ] = None
