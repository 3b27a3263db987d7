"""Dates and times in requests, which are those of the city."""

from datetime import UTC, date, datetime, time, timedelta

import polars as pl
import pytest

from geoassets import UserError
from geoassets.catalog.city_calendar import CityCalendar
from geoassets.catalog.datetimes import parse_datetime
from geoassets.itineraries.plans.request import Request
from geoassets.itineraries.plans.times import resolve_day_schedule
from geoassets.options.plan import PlanOptions
from geoassets_tests.itineraries.cities import build_service_for_pois, make_poi


def get_friday_night():
    return datetime(2027, 12, 31, 23, 50)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2027-05-15 9:30", datetime(2027, 5, 15, 9, 30)),
        ("2027-05-15T09:30", datetime(2027, 5, 15, 9, 30)),
        ("9:30", datetime(2027, 12, 31, 9, 30)),
        (time(9, 30), datetime(2027, 12, 31, 9, 30)),
        ("now", get_friday_night()),
        ("today", date(2027, 12, 31)),
        (" Tomorrow  9:30", datetime(2028, 1, 1, 9, 30)),
        ("friday", date(2027, 12, 31)),
        ("Thu 18:00", datetime(2028, 1, 6, 18)),
    ],
)
def test_datetime_is_parsed_relative_to_clock(value, expected):
    assert parse_datetime(value, get_friday_night) == expected


def test_day_hours_are_parsed():
    for day_hours in ("9:30-17:00", "9.30 – 17", (9.5, 17), ("09:30", "17:00")):
        assert resolve_day_schedule("2027-05-15", day_hours, get_friday_night) == (datetime(2027, 5, 15, 9, 30), 7.5)
    assert resolve_day_schedule(date(2027, 5, 15), "16:00-01:00", get_friday_night)[1] == 9
    assert resolve_day_schedule(None, None, get_friday_night) == (datetime(2028, 1, 1, 9), 9)
    for day_hours in ("9", "9:75-18", "25-26"):
        with pytest.raises(UserError, match=r"Invalid .*: expected .* such as"):
            resolve_day_schedule("2027-05-15", day_hours, get_friday_night)


@pytest.mark.parametrize(
    ("position", "timezone", "utc_offset_hours"), [((1.87, -157.43), None, 14), ((1.87, -157.43), "Etc/GMT+12", -12)]
)
def test_local_time_follows_configured_zone_or_position(position, timezone, utc_offset_hours):
    calendar = CityCalendar(pl.DataFrame([position], ["lat", "lon"], orient="row"), timezone)
    utc_offset = calendar.get_local_time() - datetime.now(UTC).replace(tzinfo=None)
    assert round(utc_offset / timedelta(hours=1)) == utc_offset_hours


@pytest.mark.parametrize(
    "value", ["9999-12-31", "0001-01-01", "9999-12-31 24:00", date.max, datetime.min, "1900-12-31"]
)
@pytest.mark.parametrize("option_name", ["at", "first_day"])
def test_date_at_end_of_calendar_raises_user_error(option_name, value):
    with pytest.raises(UserError, match=rf"{option_name}\b.* 1901 to 2999"):
        Request.from_options(PlanOptions("1", days=2, day_hours="24:00-8:00", **{option_name: value}), get_friday_night)


@pytest.mark.parametrize("first_day", ["1901-01-01", "2999-12-31"])
def test_first_and_last_valid_day_are_planned(first_day):
    service = build_service_for_pois(
        make_poi(0, 0), make_poi(50, 0, opening_hours="sunrise-sunset; PH +2 days off"), region="DE-BY"
    )
    request = Request.from_options(PlanOptions("0", days=2, first_day=first_day), get_friday_night)
    assert [poi_id for day in service.plan_itineraries(request) for poi_id in day.poi_ids if poi_id == "1"] == ["1"]
