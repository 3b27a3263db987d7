"""Parsing of OpenStreetMap `opening_hours` expressions into rules.

The `opening_hours` library validates expressions and matches dates, but does not combine the rules. It reads
`SH Mo-Fr` as `SH,Mo-Fr` and `Mo, Tu 10:00-12:00` as all of Monday, ignores open ends, applies a fallback rule only to
whole days, and accepts no list of holidays.
"""

import re
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from opening_hours import validate

SOLAR_EVENT_PATTERN = re.compile("dawn|sunrise|sunset|dusk", re.IGNORECASE)
_CLOCK = r"(?<!\b\d\d\d)(?<!\b0)\d\d?:\d\d(?!:)"
"""Matches H:MM or HH:MM, but takes no digit from a year or a day that precedes it without a space."""
_TIME = rf"(?:{_CLOCK}|{SOLAR_EVENT_PATTERN.pattern}|\([^()]*\))"
_SPAN_PATTERN = re.compile(rf"({_TIME})(?:\s*-\s*({_TIME}))?\s*(\+|/\s*[\d:]+)?", re.IGNORECASE)
_RULE_PATTERN = re.compile(
    rf"""(?P<separator>^|;|,|\|\|)
    (?P<label>\s*"[^"]*":)?
    (?P<days>[^";|]*?)
    (?P<spans>(?<![-\d])24/7|{_SPAN_PATTERN.pattern}(?:\s*,\s*{_SPAN_PATTERN.pattern})*)?
    \s*(?P<modifier>open|closed|off|unknown)?
    \s*(?:"(?P<comment>[^"]*)")?
    # A comma ends a rule only after a time, a modifier or a comment.
    \s*(?=;|\|\||$|(?(spans),|(?(modifier),|(?(comment),|(?!)))))""",
    re.IGNORECASE | re.VERBOSE,
)
_WEEKDAY_OR_HOLIDAY_PATTERN = re.compile("Mo|Tu|We(?!ek)|Th|Fr|Sa|Su|PH|SH", re.IGNORECASE)
_HOLIDAY_PATTERN = re.compile(r"SH|PH(?:\s*([+-])\s*(\d+)\s*days?)?")
_APPOINTMENT_PATTERN = re.compile(
    r"appointment|arrangement|request|demand|booking|reserv|réserv|rendez|\brdv\b|termin|vereinbarung|anfrage|"
    r"anmeldung|absprache|afspraak|appuntamento|prenotazione|richiesta|\bcita\b|marcação|sopimu|予約",
    re.IGNORECASE,
)
"""Matches a comment that makes admission depend on an appointment, even if its rule says `open`."""


class RuleState(Enum):
    """The state that a rule gives to the times that it selects."""

    OPEN = auto()
    UNCERTAIN = auto()
    CLOSED = auto()


class Time(NamedTuple):
    """A time of day, in `minutes` from `solar_event`, or from midnight if that is None."""

    minutes: int
    solar_event: str | None = None


class TimeSpan(NamedTuple):
    """One item of a rule's time selector."""

    start: Time
    end: Time | None
    """None if only the start is stated, as in `10:00+`."""
    has_open_end: bool = False
    is_periodic: bool = False
    """Whether the span lists points in time, as `10:00-16:00/01:30` does."""


class DaySelector(NamedTuple):
    """A set of days: those in `dates` that match the weekdays or the holidays. An empty field selects all days."""

    dates: str
    """The year, month and week selectors; or the whole selector, if it has no holidays."""
    weekdays: str = ""
    public_holiday_offsets: tuple[int, ...] = ()
    """The offset in days of each `PH`."""
    has_school_holidays: bool = False
    is_intersection: bool = False
    """Whether a day must be both a holiday and one of `weekdays`, as in `SH Mo-Fr`."""


class Rule(NamedTuple):
    """One rule of an expression."""

    separator: str
    """";" for a normal rule, "," for an additional rule, or "||" for a fallback rule."""
    day_selectors: tuple[DaySelector, ...]
    """The rule applies to the union of these, or to every day if there are none."""
    spans: tuple[TimeSpan, ...]
    """Empty if the rule states no times."""
    state: RuleState


_WHOLE_DAY = TimeSpan(Time(0), Time(24 * 60))
_UNKNOWN_HOURS_RULE = Rule(";", (), (), RuleState.UNCERTAIN)


@lru_cache(maxsize=50_000)
def parse_rules(expression: str | None) -> tuple[Rule, ...]:
    """Return the rules of the valid `expression`, or one rule of unknown hours if it is None.

    If no rule opens the place, as in `Mo off`, a rule of unknown hours comes first. A later rule without any selector,
    such as a comment, does not override the other rules, but makes them uncertain, unless it is a fallback rule.
    """
    rules = [_parse_rule(match) for match in _RULE_PATTERN.finditer(expression or "")]
    if _UNKNOWN_HOURS_RULE in rules[1:]:
        rules = [
            rule._replace(state=RuleState.UNCERTAIN) if rule.state is RuleState.OPEN else rule
            for rule in rules
            if rule != _UNKNOWN_HOURS_RULE
        ]
    for index, (previous_rule, rule) in enumerate(pairwise(rules), 1):
        # As in the reference implementation, the afternoon of `Mo-Sa 09:00-12:00; 15:00-19:00` leaves the morning open.
        if rule.separator == ";" and previous_rule.day_selectors and not rule.day_selectors:
            rules[index] = rule._replace(separator=",")
    if all(rule.state is RuleState.CLOSED for rule in rules):
        rules.insert(0, _UNKNOWN_HOURS_RULE)
    return tuple(rules)


def _parse_rule(match: re.Match[str]) -> Rule:
    modifier, comment = (match["modifier"] or "").lower(), match["comment"] or ""
    spans = _parse_spans(match["spans"] or "")
    day_selectors = _parse_day_selectors(match["days"].strip(" :,"))
    if modifier in ("closed", "off"):
        state = RuleState.CLOSED
    elif match["label"]:  # The dates are given in prose, as in `"summer":10:00-18:00`.
        state = RuleState.UNCERTAIN
    elif modifier == "open":
        state = RuleState.UNCERTAIN if _APPOINTMENT_PATTERN.search(comment) else RuleState.OPEN
    else:  # Days alone, such as `Mo-Sa`, say when a place opens, and seldom mean all 24 hours.
        state = RuleState.OPEN if spans and not modifier and not comment else RuleState.UNCERTAIN
    if not spans and state is not RuleState.UNCERTAIN:
        spans = (_WHOLE_DAY,)
    separator = match["separator"] or ";"
    if separator == "," and not (day_selectors or spans):
        return _UNKNOWN_HOURS_RULE
    return Rule(separator, day_selectors, spans, state)


@lru_cache(maxsize=10_000)
def _parse_spans(text: str) -> tuple[TimeSpan, ...]:
    if text == "24/7":
        return (_WHOLE_DAY,)
    return tuple(
        TimeSpan(_parse_time(start), _parse_time(end) if end else None, suffix == "+", suffix.startswith("/"))
        for start, end, suffix in _SPAN_PATTERN.findall(text)
    )


def _parse_time(text: str) -> Time:
    """Parse `text`, such as "9:30", "sunset" or "(sunset-00:30)"."""
    event, clock = SOLAR_EVENT_PATTERN.search(text), re.search(r"(\d+):(\d+)", text)
    minutes = 60 * int(clock[1]) + int(clock[2]) if clock else 0
    return Time(-minutes if "-" in text else minutes, event[0].lower() if event else None)


@lru_cache(maxsize=10_000)
def _parse_day_selectors(text: str) -> tuple[DaySelector, ...]:
    """Parse a rule's days. Items of one type, as in `Mo, Tu`, form one selector, and `Su, Dec 25` forms two."""
    selectors: list[str] = []
    for item in filter(None, re.split(r"\s*,\s+", text)):
        if selectors and validate(_HOLIDAY_PATTERN.sub("Mo", f"{selectors[-1]},{item}")):
            selectors[-1] += f",{item}"
        else:
            selectors.append(item)
    return tuple(map(_parse_day_selector, selectors))


def _parse_day_selector(text: str) -> DaySelector:
    holidays = list(_HOLIDAY_PATTERN.finditer(text))
    if not holidays:
        return DaySelector(text.strip(" :"))
    dates, weekdays = _split_dates_and_weekdays(text)
    # The specification has only the order `SH Mo-Fr`. `Mo-Fr SH` is used for the same, but `Sa-Su PH` for a list.
    has_space = bool(re.match(r" +\w", text[holidays[-1].end() :]) or re.search(r"[^,] SH", text))
    return DaySelector(
        dates,
        weekdays,
        tuple(int(match[1] + match[2]) if match[1] else 0 for match in holidays if match[0] != "SH"),
        any(match[0] == "SH" for match in holidays),
        is_intersection=has_space and bool(weekdays),
    )


def _split_dates_and_weekdays(text: str) -> tuple[str, str]:
    """Return the dates and the weekdays of the selector `text`, without its holidays.

    The dates can contain weekdays too, as in `Mar Su[-1]-Oct Su[-1] Sa,PH`, so the first valid split is taken.
    """
    for match in _WEEKDAY_OR_HOLIDAY_PATTERN.finditer(text):
        dates = text[: match.start()].strip(" :")
        items = (item.strip() for item in _HOLIDAY_PATTERN.sub("", text[match.start() :]).split(","))
        weekdays = ",".join(filter(None, items))
        if all(map(validate, filter(None, (dates, weekdays)))):
            break
    return dates, weekdays
