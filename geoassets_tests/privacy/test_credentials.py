import logging
import socket

import pytest
import requests

from geoassets.clients.http import HttpClient
from geoassets.clients.retries import RetryPolicy
from geoassets.common.errors import format_error
from geoassets.config.maps import TileSettings
from geoassets.privacy.settings import is_tile_url_withheld
from geoassets_tests.helpers import run_cli

SECRET = "s3cr3t"


def test_retried_request_redacts_credentials_in_logs_and_errors(server, caplog):
    server.get_response = lambda *_: (503, "")
    url = f"http://me:{SECRET}@{server.host}/{SECRET}/archive?apikey={SECRET}"
    with (
        caplog.at_level(logging.DEBUG),
        HttpClient(RetryPolicy(max_retries=1)) as client,
        pytest.raises(requests.RequestException) as error,
    ):
        client.get(url)
    assert SECRET in str(error.value)
    assert "127.0.0.1" in caplog.text
    assert SECRET not in caplog.text + format_error(error.value) + format_error(ValueError(f"Failed to parse: {url}"))


def test_formatted_connection_error_omits_url_path_and_query():
    with socket.socket() as non_listening_socket, HttpClient() as http:
        non_listening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(requests.ConnectionError) as error:
            http.get(f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}/{SECRET}?apikey={SECRET}")
    assert f"url: /{SECRET}" in str(error.value)
    assert SECRET not in format_error(error.value)


def test_mirror_credentials_are_redacted_in_errors(server, tmp_path):
    server.get_response = lambda *_: (404, "")
    result = run_cli("datasets", "osaka", "--mirror", f"http://me:{SECRET}@{server.host}/{SECRET}", "--data", tmp_path)
    assert server.host in result.err
    assert SECRET not in result.err


@pytest.mark.parametrize(
    ("url", "has_key"),
    [
        ("https://tiles.example.org/{z}/{x}/{y}.png", False),
        ("https://tiles.example.org/World_Imagery/MapServer/tile/{z}/{y}/{x}", False),
        ("https://tiles.example.org/wmts?layer=base&TileMatrix={z}&TileCol={x}&TileRow={y}", False),
        ("https://tiles.example.org/{z}/{x}/{y}.png?api_key=abc", True),
        ("https://tiles.example.org/{z}/{x}/{y}.png?style=day&access_token=pk.abc", True),
        ("https://me:abc@tiles.example.org/{z}/{x}/{y}.png", True),
        ("https://tiles.example.org/0123456789abcdef0123456789abcdef/{z}/{x}/{y}.png", True),
    ],
)
def test_tile_url_with_key_is_withheld_unless_key_is_public(url, has_key):
    assert is_tile_url_withheld(TileSettings(url=url, credit="Tiles")) == has_key
    assert not is_tile_url_withheld(TileSettings(url=url, credit="Tiles", is_key_public=True))
