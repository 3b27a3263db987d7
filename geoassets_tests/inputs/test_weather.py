import json
import shutil
from datetime import date, datetime, timedelta

import polars as pl

from geoassets.clients import open_meteo
from geoassets.config.inputs import WeatherSettings
from geoassets.inputs.tables.fetched_weather import fetch_weather
from geoassets.inputs.tables.weather import read_weather

POIS = pl.DataFrame({"lat": [48.8566], "lon": [2.3522]})


def handle_archive_request(_, query):
    start_date, end_date = (date.fromisoformat(query[name]) for name in ("start_date", "end_date"))
    hours = [
        datetime(*start_date.timetuple()[:3]) + timedelta(hours=hour)
        for hour in range(24 * ((end_date - start_date).days + 1))
    ]
    hourly_series = {
        "time": [f"{hour:%Y-%m-%dT%H:%M}" for hour in hours],
        "temperature_2m": [hour.hour for hour in hours],
    }
    return 200, json.dumps({"utc_offset_seconds": 0, "hourly": hourly_series | {"weather_code": [61] * len(hours)}})


def fetch_weather_for_days(server, cache_directory, *days):
    visits = pl.DataFrame({"visited_at": [datetime(*day, 12) for day in days], "has_valid_date": True})
    return fetch_weather(visits, POIS, server.url, lambda: "Europe/Paris", cache_directory)


def test_sky_is_parsed_or_derived_or_null(tmp_path):
    rows = ["Light Rain,,,", ",5 mm,#DIV/0!,", ",2,3,", ",0,0,90", ",0,0,10", ",0,0,"]
    lines = [f"2020-01-0{day},8,{row}" for day, row in enumerate(rows, 1)]
    (tmp_path / "weather.csv").write_text(
        "\n".join(["date,temperature_c,sky,precipitation_mm,snowfall_cm,cloud_cover_pct", *lines])
    )
    table = read_weather(tmp_path, ["weather.csv"], WeatherSettings(), None).table
    assert table["sky"].to_list() == ["rainy", "rainy", "snowy", "cloudy", "sunny", None]


def test_recorded_response_is_parsed_from_a_file_and_over_http(shared, tmp_path, server):
    response_path = shutil.copy(shared / "formats/open-meteo/archive-f5378f.json", tmp_path / "weather.json")
    table = read_weather(tmp_path, ["weather.json"], WeatherSettings(), lambda: "America/Sao_Paulo").table
    assert table.select("time", "temperature_c", "is_hourly").row(13) == (datetime(2022, 12, 29, 13), 25.6, True)
    server.get_response = lambda *_: (200, response_path.read_bytes())
    fetched_weather = fetch_weather_for_days(server, tmp_path, (2022, 12, 29)).table
    assert fetched_weather.filter(time=datetime(2022, 12, 29, 17))["temperature_c"].item() == 25.6, "13:00 at UTC-3"


def test_each_day_is_requested_once_and_converted_to_local_time(tmp_path, server):
    server.get_response = handle_archive_request
    fetch_weather_for_days(server, tmp_path, (2020, 1, 10), (2020, 7, 10))
    table = fetch_weather_for_days(server, tmp_path, (2020, 1, 5), (2020, 1, 10), (2020, 1, 15), (2020, 7, 10)).table
    date_ranges = [
        [date.fromisoformat(query[parameter]) for parameter in ("start_date", "end_date")]
        for _, query in server.requests
    ]
    requested_days = [day for date_range in date_ranges for day in pl.date_range(*date_range, eager=True)]
    assert len(requested_days) == len(set(requested_days))
    assert table.height == 4 * 24
    noon_rows = table.filter(pl.col("time").dt.hour() == 12)
    assert noon_rows.select("temperature_c", "sky").rows() == [(11, "rainy")] * 3 + [(10, "rainy")]
    assert (server.requests[0][1]["latitude"], server.requests[0][1]["longitude"]) == ("48.9", "2.4")


def test_http_503_is_retried_and_http_400_marks_the_output_for_retry(tmp_path, server):
    server.get_response = lambda *request: (503, "") if len(server.requests) == 1 else handle_archive_request(*request)
    assert fetch_weather_for_days(server, tmp_path, (2020, 1, 10)).retry_reason is None
    server.get_response = lambda *_: (400, "{}")
    output = fetch_weather_for_days(server, tmp_path, (2020, 1, 10), (2021, 1, 10))
    assert output.table.height == 24
    assert "Open-Meteo request failed" in output.retry_reason


def test_requests_stop_at_the_usage_limit(tmp_path, server, monkeypatch):
    server.get_response = handle_archive_request
    monkeypatch.setattr(open_meteo, "_LIMITS", {3600: 2})
    assert (
        "usage limit"
        in fetch_weather_for_days(server, tmp_path, (2020, 1, 10), (2020, 3, 10), (2020, 5, 10)).retry_reason
    )
    assert len(server.requests) == 2


def test_request_weight_scales_with_the_day_count(tmp_path, server):
    """Open-Meteo's pricing page counts 14 days of 10 variables as one call. The client requests 5 variables."""
    server.get_response = handle_archive_request
    fetch_weather_for_days(server, tmp_path, *((2020, month, day) for month in range(1, 5) for day in (2, 12, 22)))
    [(_, query)] = server.requests
    [call_log_path] = tmp_path.rglob("calls.json")
    day_count = (date.fromisoformat(query["end_date"]) - date.fromisoformat(query["start_date"])).days + 1
    assert [weight for _, weight in json.loads(call_log_path.read_text())] == [day_count / 14 / 2]
