import io
import time

import polars as pl
import pytest

from geoassets.clients import rate_limit
from geoassets.clients.retries import Backoff
from geoassets.demo.drawings import draw_place
from geoassets.pictures.download import download_pictures


@pytest.fixture
def run_download(tmp_path, server, monkeypatch):
    """A function that downloads one picture for each of 12 POIs, which have 20 photos each."""
    monkeypatch.setattr(rate_limit, "_PAUSE_BACKOFF", Backoff(0.02, 120))
    monkeypatch.setattr(rate_limit, "_INTERVAL_BACKOFF", Backoff(0.005, 2))
    photos = pl.select(photo_index=pl.int_range(240, dtype=pl.Int32)).with_columns(
        poi_id=(pl.first() % 12).cast(pl.String),
        url=f"{server.url}/" + pl.first().cast(pl.String),
        user_id=pl.lit("a"),
        **dict.fromkeys(("photo_id", "picture", "licence", "owner_name", "page_url"), pl.lit(None, pl.String)),
        is_video=False,
    )
    return lambda: download_pictures(tmp_path, photos.drop("poi_id").lazy(), photos.lazy(), 1, lambda: None)


def test_download_respects_retry_after_and_skips_no_url(server, run_download):
    draw_place("quay", "").save(jpeg_buffer := io.BytesIO(), "JPEG")
    request_times = []

    def handle_request(*_):
        request_times.append(time.monotonic())
        return (
            (429, "", ("Retry-After", "1"))
            if request_times[-1] < request_times[0] + 1
            else (200, jpeg_buffer.getvalue())
        )

    server.get_response = handle_request
    assert run_download() == {"downloaded": 12}
    assert len(request_times) <= 12 + 6, "expected at most one 429 response per connection"


@pytest.mark.parametrize("headers", [(), (("Retry-After", "3600"),)])
def test_persistent_rate_limit_defers_downloads(server, run_download, headers):
    server.get_response = lambda *_: (429, "", *headers)
    assert run_download() == {"left for later": 12}
    assert len(server.requests) <= 6 * 5
