import json
import logging
import os

import pytest
from geopy.exc import GeopyError

from geoassets.clients import overpass
from geoassets.clients.flickr import RETRY_POLICY, FlickrClient
from geoassets.clients.geocoding import geocode_queries
from geoassets.clients.http import HttpClient
from geoassets.common.errors import UserError
from geoassets.config.inputs import GeocoderSettings

API_KEY = "s3cr3t"


def test_geocoder_respects_last_request_time_and_retry_after(server, fake_clock):
    responses = [(429, "", ("Retry-After", "90")), (200, json.dumps([{"lat": "1", "lon": "2", "display_name": "Zoo"}]))]
    server.get_response = lambda *_: responses.pop(0)
    settings = GeocoderSettings(service="nominatim", domain=server.host, scheme="http", delay_seconds=10)
    assert list(geocode_queries(settings, ["Zoo", "Zoo"], fake_clock.now - 1)) == [("Zoo", (1, 2))]
    assert fake_clock.sleeps == [10, 90]
    assert server.last_user_agent.startswith("geoassets/")


@pytest.mark.parametrize("response", [(403, ""), (200, "not JSON")])
def test_geocoder_failure_does_not_reveal_the_key(server, monkeypatch, caplog, response):
    server.get_response = lambda *_: response
    monkeypatch.setenv("GEOCODER_KEY", API_KEY)
    settings = GeocoderSettings(service="opencage", domain=server.host, scheme="http", api_key_variable="GEOCODER_KEY")
    with caplog.at_level(logging.DEBUG), pytest.raises(GeopyError) as error:
        list(geocode_queries(settings, ["Zoo"], last_request_at=0))
    assert server.requests[0][1]["key"] == API_KEY
    assert API_KEY not in caplog.text + str(error.value)


@pytest.mark.parametrize(
    "response", [(502, ""), (200, "<html>"), (200, json.dumps({"stat": "fail", "code": 105, "message": API_KEY}))]
)
def test_flickr_retries_transient_failures_and_does_not_reveal_the_key(tmp_path, server, fake_clock, response):
    server.get_response = lambda *_: response
    with HttpClient(RETRY_POLICY) as http, pytest.raises(UserError, match="Flickr is unavailable") as error:
        FlickrClient(http, server.url, API_KEY, tmp_path, on_wait=None).get_public_photo("1")
    assert fake_clock.sleeps == [1, 3, 9, 27, 60]
    assert API_KEY not in str(error.value)
    assert error.value.__context__ is None


def test_overpass_enforces_daily_byte_limit(tmp_path, server, monkeypatch):
    monkeypatch.setattr(overpass, "_MAX_BYTES_BY_WINDOW_SECONDS", {86_400: 15})
    server.get_response = lambda *_: (200, "<osm></osm>")
    client = overpass.OverpassClient(server.url, tmp_path)
    with client.lock:
        first_path = client.download_extract("query", "first")
        with pytest.raises(overpass.OverpassUnavailableError, match="daily limit"):
            client.download_extract("query", "second")
        assert client.list_extracts() == [first_path]
        for path in (first_path, client.directory / "failed"):
            os.utime(path, (0, 0))
        assert client.download_extract("query", "second").read_text() == "<osm></osm>"
