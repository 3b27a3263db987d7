"""Evaluation of opening hours on one day. A set of minutes is a bit mask, in which bit i is minute i of the day."""

from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from opening_hours import OpeningHours

from geoassets.catalog.city_calendar import CityCalendar
from geoassets.catalog.hours_syntax import DaySelector, Rule, RuleState, Time, TimeSpan, parse_rules
from geoassets.catalog.solar_events import compute_solar_minute

MINUTES_PER_DAY = 24 * 60
_WHOLE_DAY_MASK = (1 << MINUTES_PER_DAY) - 1
_OPEN_END_MINUTES = 4 * 60
"""`18:00+` is assumed to last this long, or until the end of the default hours if that is later."""
_EXTENSION_MINUTES = 60
"""`10:00-16:00+` is assumed to last this long after its stated end."""
_LATEST_NIGHT_MINUTE = 6 * 60
"""A span from dawn or sunrise to an earlier clock time crosses midnight only if it ends by 06:00."""


class DaySchedule(NamedTuple):
    """The minutes of a day in which a place is open, as bit masks."""

    certain_mask: int
    possible_mask: int
    """The minutes of `certain_mask`, and those in which the place is assumed to be open."""


class HoursEvaluator(NamedTuple):
    """The opening hours of a place, with all that their evaluation depends on."""

    expression: str | None
    default_expression: str
    """The hours to assume where `expression` states none. They are the same on every day."""
    position: tuple[float, float] | None
    """The (latitude, longitude) for solar events. By default, the city's centre."""
    calendar: CityCalendar

    def compute_schedule(self, day: date, includes_previous_night: bool = True) -> DaySchedule:
        """Return the schedule of `day`. Without `includes_previous_night`, spans that began the day before are ignored.

        The dates of school holidays are unknown, so a minute is certain only if it is open in term time and in the
        holidays, and possible if it is open in either.
        """
        rules = parse_rules(self.expression)
        in_term = self._apply_rules(rules, day, includes_previous_night, is_school_holiday=False)
        if "SH" not in (self.expression or ""):
            return in_term
        in_holidays = self._apply_rules(rules, day, includes_previous_night, is_school_holiday=True)
        return DaySchedule(
            in_term.certain_mask & in_holidays.certain_mask, in_term.possible_mask | in_holidays.possible_mask
        )

    def _apply_rules(
        self, rules: tuple[Rule, ...], day: date, includes_previous_night: bool, is_school_holiday: bool
    ) -> DaySchedule:
        """Combine `rules`. A later rule wins, and a normal rule that is not closed first clears its whole day."""
        certain_mask = possible_mask = selected_mask = 0
        previous_day = day - timedelta(days=1)
        for rule in rules:
            rule_certain = rule_possible = rule_selected = 0
            if self._matches_rule(rule, day, is_school_holiday):
                rule_certain, rule_possible = self._compute_rule_masks(rule, day)
                rule_selected = rule_possible if rule.spans else _WHOLE_DAY_MASK
                if rule.separator == ";" and rule.state is not RuleState.CLOSED:
                    certain_mask = possible_mask = selected_mask = 0
            if includes_previous_night and self._matches_rule(rule, previous_day, is_school_holiday):
                night_certain, night_possible = self._compute_rule_masks(rule, previous_day)
                rule_certain |= night_certain >> MINUTES_PER_DAY
                rule_possible |= night_possible >> MINUTES_PER_DAY
                rule_selected |= night_possible >> MINUTES_PER_DAY
            if rule.separator == "||":
                rule_selected &= ~selected_mask
            selected_mask |= rule_selected
            certain_mask &= ~rule_selected
            possible_mask &= ~rule_selected
            if rule.state is not RuleState.CLOSED:
                possible_mask |= rule_possible & rule_selected
            if rule.state is RuleState.OPEN:
                certain_mask |= rule_certain & rule_selected
        return DaySchedule(certain_mask & _WHOLE_DAY_MASK, possible_mask & _WHOLE_DAY_MASK)

    def _matches_rule(self, rule: Rule, day: date, is_school_holiday: bool) -> bool:
        return not rule.day_selectors or any(
            self._matches_selector(selector, day, is_school_holiday) for selector in rule.day_selectors
        )

    def _matches_selector(self, selector: DaySelector, day: date, is_school_holiday: bool) -> bool:
        if not _matches_dates(selector.dates, day):
            return False
        if not (selector.public_holiday_offsets or selector.has_school_holidays):
            return True
        is_weekday_match = bool(selector.weekdays) and _matches_dates(selector.weekdays, day)
        if is_weekday_match != selector.is_intersection:  # The weekday decides, which saves loading the holidays.
            return is_weekday_match
        return (selector.has_school_holidays and is_school_holiday) or any(
            self.calendar.is_public_holiday(day - timedelta(days=offset)) for offset in selector.public_holiday_offsets
        )

    def _compute_rule_masks(self, rule: Rule, day: date) -> DaySchedule:
        """Return the stated and the assumed minutes of `rule` on `day`, including those after midnight."""
        if not rule.spans:
            return DaySchedule(0, self._compute_default_mask(day))
        certain_mask = assumed_mask = 0
        for span in rule.spans:
            start, end = self._resolve_span(span, day)
            if span.end is None:
                assumed_mask |= _build_mask(start, end)
                assumed_mask |= _build_mask(start, 2 * MINUTES_PER_DAY) & self._compute_default_mask(day)
            elif span.is_periodic:
                assumed_mask |= _build_mask(start, end)
            else:
                certain_mask |= _build_mask(start, end)
                if span.has_open_end:
                    assumed_mask |= _build_mask(end, end + _EXTENSION_MINUTES)
        return DaySchedule(certain_mask, certain_mask | assumed_mask)

    def _compute_default_mask(self, day: date) -> int:
        [rule] = parse_rules(self.default_expression)
        return self._compute_rule_masks(rule, day).possible_mask

    def _resolve_span(self, span: TimeSpan, day: date) -> tuple[int, int]:
        """Return the start and the end of `span` in minutes since the start of `day`."""
        start = self._resolve_time(span.start, day)
        if span.end is None:
            return start, start + _OPEN_END_MINUTES
        end = self._resolve_time(span.end, day)
        if end <= start and _can_cross_midnight(span.start, span.end):
            end = MINUTES_PER_DAY + self._resolve_time(span.end, day + timedelta(days=1))
        return start, end

    def _resolve_time(self, time_of_day: Time, day: date) -> int:
        if time_of_day.solar_event is None:
            return time_of_day.minutes
        lat, lon = self.position or self.calendar.centre or (0, 0)
        utc_offset_minutes = self.calendar.get_utc_offset_minutes(day)
        return time_of_day.minutes + compute_solar_minute(time_of_day.solar_event, day, lat, lon, utc_offset_minutes)


def _can_cross_midnight(start: Time, end: Time) -> bool:
    """Return whether an `end` before `start` means the next day. In winter, `17:00-sunset` is empty instead."""
    if end.solar_event:
        is_evening_start = start.solar_event in ("sunset", "dusk") or start.minutes >= MINUTES_PER_DAY / 2
        return is_evening_start and end.solar_event in ("dawn", "sunrise")
    if start.solar_event:
        return end.minutes <= (_LATEST_NIGHT_MINUTE if start.solar_event in ("dawn", "sunrise") else 12 * 60)
    return True


def _build_mask(start_minute: int, end_minute: int) -> int:
    """Return the mask of the minutes from `start_minute` until `end_minute`, omitting negative ones."""
    start_minute = max(start_minute, 0)
    return (1 << max(end_minute, start_minute)) - (1 << start_minute)


@lru_cache(maxsize=50_000)
def _matches_dates(selector: str, day: date) -> bool:
    """Return whether `day` is in `selector`, which has no times and no holidays. An empty one matches every day."""
    return not selector or OpeningHours(selector).is_open(datetime.combine(day, time(12)))
