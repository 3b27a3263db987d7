"""Each failed download is reported with its true cause."""

import io

import pytest

from geoassets.clients.http import HttpClient
from geoassets.demo.drawings import draw_place
from geoassets.pictures import download
from geoassets_tests.helpers import find_free_port


@pytest.fixture
def download_url(tmp_path):
    with HttpClient() as http:
        yield lambda url: download._download_picture(http, url, "a", tmp_path / "picture.jpg", {})


@pytest.fixture(scope="module")
def jpeg_bytes():
    draw_place("quay", "").save(jpeg_buffer := io.BytesIO(), "JPEG")
    return jpeg_buffer.getvalue()


def test_outcome_names_the_fault_of_the_response(server, download_url, jpeg_bytes):
    response_by_outcome = {
        "dead": (410, ""),
        "answered with HTTP 403": (403, ""),
        "answered with HTTP 500": (500, ""),
        "redirected too often": (302, "", ("Location", "/")),
        "no picture": (200, "<html>"),
        "damaged": (200, jpeg_bytes[: len(jpeg_bytes) // 2]),
        "downloaded": (200, jpeg_bytes),
    }
    for expected, response in response_by_outcome.items():
        server.get_response = lambda *_, response=response: response
        assert download_url(server.url) == expected


def test_outcome_names_the_fault_of_the_url(download_url):
    assert download_url(f"http://127.0.0.1:{find_free_port()}/") == "unreachable"
    assert download_url("http://[/") == "invalid URL"


def test_download_that_exceeds_the_deadline_is_a_timeout(server, download_url, jpeg_bytes, monkeypatch):
    monkeypatch.setattr(download, "_DOWNLOAD_TIMEOUT_SECONDS", -1)
    server.get_response = lambda *_: (200, jpeg_bytes)
    assert download_url(server.url) == "timed out"
