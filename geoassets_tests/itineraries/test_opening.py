"""Opening hours in OpenStreetMap syntax, where PH is a public holiday and SH a school holiday."""

import random
import re
from datetime import date, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from opening_hours import OpeningHours, validate

from geoassets import UserError
from geoassets.catalog.place_hours import PlaceHours
from geoassets.catalog.public_holidays import find_region_code, get_public_holidays
from geoassets.config.load import parse_settings
from geoassets.itineraries.plans.request import Request
from geoassets.maps.sights import extract_sights
from geoassets_tests.itineraries.cities import build_service_for_pois, make_poi
from geoassets_tests.osm import read_real_map

MONDAY = datetime(2027, 7, 12)
"""The Wednesday of this week is a public holiday in France."""
WEEKDAYS = ("Mo", "Tu", "We", "Th", "Fr", "Sa", "Su")
PARIS_LAT_LON = (48.86, 2.35)


def build_hours(*expressions, kind="museum", position=PARIS_LAT_LON, timezone="Europe/Paris"):
    places = pl.DataFrame({"opening_hours": pl.Series(expressions, dtype=pl.String)})
    return PlaceHours(
        places.with_columns(kind=pl.lit(kind, pl.String), lat=position[0], lon=position[1]), timezone, "FR"
    )


def format_windows(windows):
    return " ".join(f"{opens / 60:g}-{closes / 60:g}" for opens, closes in windows)


@pytest.mark.parametrize(
    ("position", "holiday", "working_day"),
    [
        pytest.param((51.507, -0.128), "2027-01-01", "2027-08-02", id="London"),
        pytest.param((55.953, -3.188), "2027-08-02", "2027-08-30", id="Edinburgh"),
        pytest.param((28.613, 77.209), "2027-01-26", "2027-01-27", id="Delhi"),
        pytest.param((13.75, 100.49), "2027-04-13", "2027-04-20", id="Bangkok"),
        pytest.param((21.03, 105.85), "2027-09-02", "2027-04-13", id="Hanoi"),
        pytest.param((48.137, 11.575), "2027-01-06", "2027-03-08", id="Munich"),
        pytest.param((52.52, 13.405), "2027-03-08", "2027-01-06", id="Berlin"),
        pytest.param((41.387, 2.17), "2027-09-11", "2027-05-03", id="Barcelona"),
        pytest.param((41.9, 12.49), "2027-06-29", "2027-12-07", id="Rome"),
    ],
)
def test_public_holidays_match_region(position, holiday, working_day):
    holidays = get_public_holidays(find_region_code(*position))
    assert [date.fromisoformat(day) in holidays for day in (holiday, working_day)] == [True, False]


def test_city_region_is_configurable():
    # The test city is in Bavaria, where Epiphany is a public holiday; in Berlin it is not.
    epiphany, poi = datetime(2027, 1, 6, 9), make_poi(0, 0, opening_hours="10:00-12:00; PH off")
    assert build_service_for_pois(poi).city.hours.compute_windows(0, epiphany, 600).windows == []
    assert build_service_for_pois(poi, region="DE-BE").city.hours.compute_windows(0, epiphany, 600).windows == [
        (60, 180)
    ]
    with pytest.raises(UserError, match="Invalid code 'Bavaria': expected an ISO 3166"):
        parse_settings({"region": "Bavaria"})


@pytest.mark.parametrize(
    ("opening_hours", "expected_open_days"),
    [
        ("10:00-12:00; PH off", [12, 13, 15, 16, 17, 18]),
        ("Su,PH 10:00-12:00", [14, 18]),
        ("PH,Mo-Tu 10:00-12:00", [12, 13, 14]),
        ("PH -1 day 10:00-12:00", [13]),
        ("10:00-12:00; PH Sa,Su off", [12, 13, 14, 15, 16, 17, 18]),
        ("Tu-We 10:00-12:00; PH Mo-Fr off", [13]),
        ("Sa, PH +1 day 10:00-12:00", [15, 17]),
        ("10:00-12:00; Su, Jul 13, PH off", [12, 15, 16, 17]),
        ("10:00-12:00; Mar Su[-1]-Oct Su[-1] Sa,PH off", [12, 13, 15, 16, 18]),
        ("10:00-12:00; Jan-Mar PH off", [12, 13, 14, 15, 16, 17, 18]),
    ],
)
def test_public_holiday_rule_variants_are_respected(opening_hours, expected_open_days):
    def get_opening_windows(day):
        return build_hours(opening_hours).compute_windows(0, datetime(2027, 7, day, 9), 600).windows

    assert list(filter(get_opening_windows, range(12, 19))) == expected_open_days


@pytest.mark.parametrize(
    ("expression", "weekday", "expected_open", "expected_uncertain"),
    [
        (None, "Mo", "10-17", "10-17"),
        # School holidays.
        ("Sa,Su 10:00-18:00; SH Mo-Fr 10:00-18:00", "Tu", "10-18", "10-18"),
        ("Sa,Su 10:00-18:00; SH Mo-Fr 10:00-18:00", "Sa", "10-18", ""),
        ("SH Mo-Fr 10:00-18:00", "Sa", "", ""),
        ("Mo-Fr SH 10:00-18:00", "Mo", "10-18", "10-18"),
        ("SH 10:00-18:00", "Su", "10-18", "10-18"),
        ("Mo-Fr 09:00-15:00; SH off", "Mo", "9-15", "9-15"),
        ("Mo-Fr 09:00-15:00; SH 12:00-18:00", "Mo", "9-18", "9-12 15-18"),
        ("Mo 09:00-15:00, SH Mo 15:00-18:00", "Mo", "9-18", "15-18"),
        ("Mo 09:00-15:00 || SH 12:00-18:00", "Mo", "9-18", "15-18"),
        ("PH,SH 09:00-15:00", "We", "9-15", ""),
        ("PH,SH 09:00-15:00", "Th", "9-15", "9-15"),
        ("SH,Mo 09:00-15:00", "Mo", "9-15", ""),
        ("09:00-15:00; PH,SH Mo-We off", "We", "", ""),
        ("09:00-15:00; PH,SH Mo-We off", "Th", "9-15", ""),
        # Open ends, and points in time.
        ("Mo-Su 10:00+", "Mo", "10-17", "10-17"),
        ("Su 22:00+", "Mo", "0-2", "0-2"),
        ("10:00-16:00+", "Mo", "10-17", "16-17"),
        ("07:00+,08:00-12:00", "Mo", "7-17", "7-8 12-17"),
        ("10:00-16:00/01:30", "Mo", "10-16", "10-16"),
        # Comments and unknown states.
        ('18:00-23:00 "reservation recommended"', "Mo", "18-23", "18-23"),
        ('18:00-23:00 open "side door; ring, || wait"', "Mo", "18-23", ""),
        ('18:00-23:00 open "nach Vereinbarung"', "Mo", "18-23", "18-23"),
        ('Mo open "by appointment"', "Mo", "10-17", "10-17"),
        ('Tu-Su 09:00-15:00; "last entry at 14:00"', "Mo", "", ""),
        ('Tu-Su 09:00-15:00; "last entry at 14:00"', "Tu", "9-15", "9-15"),
        ('Mo 08:00-12:00; Tu off || "call us"', "Mo", "8-17", "12-17"),
        ('Mo 08:00-12:00; Tu off || "call us"', "Tu", "", ""),
        ('"summer":18:00-23:00', "Mo", "18-23", "18-23"),
        ("18:00-23:00 unknown", "Mo", "18-23", "18-23"),
        ("08:00-20:00; PH unknown", "We", "10-17", "10-17"),
        ("unknown; Mo 08:00-12:00", "Mo", "8-12", ""),
        ("unknown; Mo 08:00-12:00", "Tu", "10-17", "10-17"),
        ("Mo-Sa", "Mo", "10-17", "10-17"),
        # Only closing rules.
        ("Mo,Tu off; PH off", "Tu", "", ""),
        ("Mo,Tu off; PH off", "We", "", ""),
        ("Mo,Tu off; PH off", "Th", "10-17", "10-17"),
        ("Jan-Mar closed", "Mo", "10-17", "10-17"),
        ("Jul 12 off", "Mo", "", ""),
        ("12:00-13:00 off", "Mo", "10-12 13-17", "10-12 13-17"),
        ("SH off", "Mo", "10-17", "10-17"),
        ("off", "Mo", "", ""),
        ('closed "renovation"', "Mo", "", ""),
        # Lists, and midnight.
        ("Mo, Tu 10:00-12:00, 14:00-16:00", "Mo", "10-12 14-16", ""),
        ("Mo-Sa 09:00-12:00; 15:00-19:00", "Mo", "9-12 15-19", ""),
        ("Mo-Sa 14:00-03:00; Su 14:00-02:00", "Mo", "0-2 14-24", ""),
        ("24/7, Mo 12:00-13:00 off", "Mo", "0-12 13-24", ""),
        ("23:00-sunset", "Mo", "", ""),
    ],
)
def test_expression_gives_open_and_uncertain_hours(expression, weekday, expected_open, expected_uncertain):
    assert expression is None or validate(expression)
    opening = build_hours(expression).compute_windows(0, MONDAY + timedelta(days=WEEKDAYS.index(weekday)), 1440)
    assert tuple(map(format_windows, opening)) == (expected_open, expected_uncertain)


def test_random_school_holiday_rules_match_brute_force():
    rng = random.Random(0)

    def list_open_hours(rules, weekday, is_school_holiday):
        open_hours = set()
        for separator, holiday, weekdays, hours, is_closed in rules:
            is_match = {
                "": weekday in weekdays,
                "SH,": weekday in weekdays or is_school_holiday,
                "SH ": weekday in weekdays and is_school_holiday,
            }[holiday]
            if is_match and is_closed:
                open_hours -= set(hours)
            elif is_match:
                open_hours = set(hours) | (open_hours if separator == ", " else set())
        return open_hours

    for _ in range(100):
        rules = [
            (
                rng.choice(["; ", ", "]) if index else "",
                rng.choice(["", "SH,", "SH "]),
                rng.sample(WEEKDAYS, 4),
                range(*sorted(rng.sample(range(24), 2))),
                index > 0 and rng.random() < 0.3,
            )
            for index in range(3)
        ]
        hours = build_hours(
            "".join(
                f"{separator}{holiday}{','.join(weekdays)} {span.start}:00-{span.stop}:00{' off' if is_closed else ''}"
                for separator, holiday, weekdays, span, is_closed in rules
            )
        )
        for index, weekday in enumerate(WEEKDAYS):
            in_term, in_holidays = (list_open_hours(rules, weekday, is_holiday) for is_holiday in (False, True))
            open_hours, uncertain_hours = (
                {hour for hour in range(24) for opens, closes in windows if opens <= 60 * hour < closes}
                for windows in hours.compute_windows(0, MONDAY + timedelta(days=index), 1440)
            )
            assert (open_hours, uncertain_hours) == (in_term | in_holidays, in_term ^ in_holidays), rules


def test_every_valid_token_sequence_is_evaluated():
    tokens = (
        "Mo we Sa-Su Su[-1] Su[-1]-Oct PH SH Mar 01 2027 easter week 24/7 9:00-17:30 22:00-02:00 10:00+ "
        'sunset+ (dusk-01:00) Off open unknown "a;b" , , ; || : - +1 day'
    ).split()
    rng = random.Random(0)
    texts = {
        "".join(token + rng.choice(["", " "]) for token in rng.choices(tokens, k=rng.randint(1, 6)))
        for _ in range(20_000)
    }
    expressions = sorted(filter(validate, texts))
    hours = build_hours(*expressions)
    assert 0 < hours.find_closed_places(np.arange(len(expressions)), MONDAY.date()).sum() < len(expressions)


@pytest.mark.parametrize(
    ("position", "timezone"),
    [(PARIS_LAT_LON, "Europe/Paris"), ((-33.9, 151.2), "Australia/Sydney"), ((1.9, -157.4), "Pacific/Kiritimati")],
)
def test_solar_events_match_opening_hours_library(position, timezone):
    for expression, month in product(("sunrise-(sunset-00:30)", "dawn-dusk"), (1, 4, 7, 10)):
        start = datetime(2027, month, 10)
        [window] = build_hours(expression, position=position, timezone=timezone).compute_windows(0, start, 1440).windows
        _, (opens, closes, *_), _ = OpeningHours(expression, coords=position).intervals(
            start, start + timedelta(days=1)
        )
        assert opens.tzinfo == ZoneInfo(timezone)
        assert window == pytest.approx([60 * event.hour + event.minute for event in (opens, closes)], abs=3)


def test_polar_day_is_open_and_polar_night_is_closed():
    hours = build_hours("sunrise-sunset", position=(69.6, 18.9), timezone="Europe/Oslo")
    assert [hours.compute_windows(0, datetime(2027, month, 21), 1440).windows for month in (6, 12)] == [[(0, 1440)], []]


@pytest.mark.parametrize(
    ("expression", "kind", "at", "expected_status"),
    [
        (None, "church", MONDAY.replace(hour=22), "closed"),
        (None, "church", MONDAY.date(), "uncertain"),
        (None, "square", MONDAY.replace(hour=22), "open"),
        (None, "food", MONDAY.replace(hour=1), "uncertain"),
        (None, None, MONDAY.replace(hour=3), "uncertain"),
        ("10:00-17:00", "square", MONDAY.replace(hour=17), "closed"),
        ("10:00-17:00", "square", MONDAY.replace(hour=10), "open"),
        ("Su 20:00-02:00", "food", MONDAY.replace(hour=1), "open"),
        ("Su 20:00-02:00", "food", MONDAY.date(), "closed"),
        ("Mo off", "square", MONDAY.date(), "closed"),
    ],
)
def test_status_at_time_or_date(expression, kind, at, expected_status):
    hours = build_hours(expression, kind=kind)
    assert hours.find_closed_places(np.array([0]), at).item() == (expected_status == "closed")
    assert hours.is_certainly_open(0, at) == (expected_status == "open")


@pytest.mark.parametrize(("start_hour", "expected_note"), [(10, None), (15, "check hours")])
def test_stop_is_flagged_only_if_its_own_stay_is_uncertain(start_hour, expected_note):
    service = build_service_for_pois(
        make_poi(0, 0), make_poi(50, 0, kind="museum", stay_minutes=90, opening_hours="10:00-16:00+")
    )
    [day] = service.plan_itineraries(Request("0", hours=2.5, at=MONDAY.replace(hour=start_hour - 1, minute=45)))
    assert day.stops.filter(poi_id="1")["note"].item() == expected_note


def test_lyon_holiday_rules_match_opening_hours_library(shared):
    rules = extract_sights(read_real_map(shared, "lyon"))["opening_hours"].drop_nulls().unique().sort()
    rules = [
        *(opening_hours for opening_hours in rules if "PH" in opening_hours and '"' not in opening_hours),
        "PH,SH,Mo-Tu 10:00-12:00",
    ]
    assert len(rules) > 50
    hours = build_hours(*rules, kind="square", position=(45.76, 4.83))
    for (index, opening_hours), day in product(enumerate(rules), (13, 14, 15)):
        # The library reads `Mo, Tu 10:00-12:00` as all of Monday, unless the space is removed.
        reference_text = re.sub(r"(?<=[A-Z][a-z]), (?=[A-Z])", ",", opening_hours)
        start, reference_parser = datetime(2026, 7, day), OpeningHours(reference_text, country="FR")
        opening = hours.compute_windows(index, start, 1440, assume_default_hours=False)
        for minute in range(15, 1440, 60):
            is_open = any(opens <= minute < closes for opens, closes in opening.windows)
            is_expected_open = not reference_parser.is_closed(start + timedelta(minutes=minute))
            # The library ignores an open end, and assumes term time.
            is_assumed_open = bool(re.search(r"\+$|SH", opening_hours)) and opening.is_uncertain(minute, 1)
            assert is_open == (is_expected_open or is_assumed_open), (opening_hours, day, minute)
