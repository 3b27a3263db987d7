"""A validated request for a plan, and the quantities that the planner derives from it."""

from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import Any, Self

from geoassets.catalog.datetimes import Clock
from geoassets.catalog.day_schedule import MINUTES_PER_DAY
from geoassets.catalog.place_hours import get_minute_of_day
from geoassets.common.errors import UserError
from geoassets.itineraries.plans.times import Lunch, parse_lunch, parse_start_time, resolve_day_schedule
from geoassets.options.fields import check_option_limits
from geoassets.options.plan import MAX_HOURS, PlanOptions, RouteOptions
from geoassets.streets.rides import DEFAULT_MAX_WALK_MINUTES, MAX_WALK_KMH

_DEFAULT_LUNCH = Lunch(12 * 60, 13.5 * 60, 60)
_MIN_HOURS_FOR_LUNCH = 5


@dataclass(frozen=True, kw_only=True)
class Request(PlanOptions):
    """The options of a plan in the form that the planner reads.

    `from_options` converts `round_trip` to `end`, and `first_day` and `day_hours` to `at` and `hours`.
    With `days`, `start` and `end` are the base of every day's round trip, and `at` and `hours` give each day's start
    time and duration.
    """

    at: datetime | None = None
    """The earliest start of the first stay, in the city's local time."""

    @classmethod
    def from_options(cls, options: RouteOptions, clock: Clock) -> Self:
        """Return the request for `options` as a user gives them, with dates relative to `clock`.

        Raise `UserError` if they are invalid.
        """
        option_values: dict[str, Any] = dict(vars(options))
        days = option_values.get("days")
        first_day = option_values.pop("first_day", None)
        day_hours = option_values.pop("day_hours", None)
        if option_values.pop("round_trip"):
            if options.end is not None:
                raise UserError("Give end or round_trip, not both.")
            option_values["end"] = options.start
        if days is None:
            if first_day or day_hours:
                raise UserError("first_day and day_hours require days. For a single route, give at and hours.")
            option_values["at"] = parse_start_time(options.at, clock)
        else:
            if options.end is not None or options.stops or option_values["k"] != 1:
                raise UserError("days cannot be combined with end, stops or k: each day is one round trip from start.")
            option_values["at"], option_values["hours"] = resolve_day_schedule(
                first_day, day_hours, clock, options.at, options.hours
            )
            option_values["end"] = options.start
        if options.user_id is not None:
            option_values["user_id"] = str(options.user_id)
        return cls(**option_values)

    def __post_init__(self) -> None:
        if self.stops is None and self.hours is None:
            raise UserError("Give stops, hours or both.")
        if self.hours is not None and self.hours > MAX_HOURS:
            hint = "Shorten day_hours." if self.days else "For a longer plan, give days (--days)."
            raise UserError(f"hours must be <= {MAX_HOURS}, got {self.hours:g}. {hint}")
        check_option_limits(PlanOptions, self)
        if self.days and self.method != "default":
            raise UserError(f"days requires method='default', got {self.method!r}.")

    @property
    def is_timed(self) -> bool:
        """Whether the plan has a time budget or a start time."""
        return self.hours is not None or self.at is not None

    @property
    def budget_minutes(self) -> float:
        """The time budget of each day in minutes, or infinity."""
        return (self.hours or inf) * 60

    @property
    def walk_limit_minutes(self) -> float:
        """The maximum minutes of a leg on foot. By default there is no limit if `speed_kmh` exceeds `MAX_WALK_KMH`."""
        if self.max_walk_minutes is not None:
            return self.max_walk_minutes
        return DEFAULT_MAX_WALK_MINUTES if self.speed_kmh <= MAX_WALK_KMH else inf

    @property
    def has_default_lunch(self) -> bool:
        """Whether the planner decides if and when there is lunch."""
        return str(self.lunch).strip().lower() in ("auto", "true")

    def resolve_lunch(self) -> Lunch | None:
        """Return the time window and duration of lunch in minutes from each day's start, or None without lunch."""
        lunch_text = str(self.lunch).strip().lower()
        if lunch_text in ("none", "no", "off", "false", ""):
            return None
        if self.has_default_lunch:
            return self._resolve_default_lunch()
        lunch = parse_lunch(lunch_text)
        if self.at is None:
            raise UserError(f"lunch={lunch_text!r} requires a start time. Set at='2026-05-16 09:30', for example.")
        latest_start = (lunch.latest_start - get_minute_of_day(self.at)) % MINUTES_PER_DAY
        earliest_start = max(0, latest_start - (lunch.latest_start - lunch.earliest_start))
        if earliest_start + lunch.duration_minutes > min(self.budget_minutes, MAX_HOURS * 60):
            raise UserError(f"lunch={lunch_text!r} is not within the plan, which starts at {self.at:%H:%M}.")
        return Lunch(
            earliest_start, min(latest_start, self.budget_minutes - lunch.duration_minutes), lunch.duration_minutes
        )

    def _resolve_default_lunch(self) -> Lunch | None:
        if self.at is None or (self.hours or 0) < _MIN_HOURS_FOR_LUNCH:
            return None
        earliest_start, latest_start = (minute - get_minute_of_day(self.at) for minute in _DEFAULT_LUNCH[:2])
        # A plan that starts at or after 12:00, or ends by 14:30, includes no lunch.
        spans_midday = earliest_start > 0 and latest_start + _DEFAULT_LUNCH.duration_minutes < self.budget_minutes
        return Lunch(earliest_start, latest_start, _DEFAULT_LUNCH.duration_minutes) if spans_midday else None
