"""Saved plans with unusual names and positions."""

import json
from datetime import datetime
from types import SimpleNamespace
from xml.etree import ElementTree

import polars as pl
import pytest
from icalendar import Calendar

from geoassets.itineraries.plans.export import serialize_itineraries
from geoassets_tests.helpers import find_forbidden_code_points

NAME = "A\x00\x1b\x0b\x9b\ufffe\r\nEND:VEVENT <&>"
LABEL = "A    \ufffd  END:VEVENT <&>"


@pytest.fixture(scope="module")
def itineraries():
    """One `ExportableItinerary` across the antimeridian."""
    stops = pl.DataFrame({"lon": [179.999, 180, -179.999]}).with_columns(
        lat=-16.8, name=pl.lit(NAME), arrives_at=datetime(2026, 5, 16, 10), stay_minutes=30.0, by=None, note=None
    )
    points = stops.select("lon", "lat").to_numpy()
    return [SimpleNamespace(stops=stops, points=points, method="default", is_optimal=True, credit=None, timezone=None)]


def test_gpx_is_well_formed_and_in_range(itineraries):
    document = ElementTree.fromstring(serialize_itineraries(itineraries, "gpx").encode())
    points = [(float(point.get("lon")), point.findtext("{*}name")) for point in document.findall(".//{*}rtept")]
    assert points == [(179.999, LABEL), (-180, LABEL), (-179.999, LABEL)]


def test_icalendar_has_no_control_characters(itineraries):
    text = serialize_itineraries(itineraries, "ics")
    assert not find_forbidden_code_points(text)
    assert [event["summary"] for event in Calendar.from_ical(text).events] == [LABEL] * 3


def test_geojson_route_is_cut_and_keeps_names(itineraries):
    text = serialize_itineraries(itineraries, "geojson")
    route, first_stop, *_ = json.loads(text)["features"]
    assert not find_forbidden_code_points(text)
    assert first_stop["properties"]["name"] == NAME.replace("\ufffe", "\ufffd")
    assert route["geometry"] == {
        "type": "MultiLineString",
        "coordinates": [[[179.999, -16.8], [180, -16.8]], [[-180, -16.8], [-179.999, -16.8]]],
    }
