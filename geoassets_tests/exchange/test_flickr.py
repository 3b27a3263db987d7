"""`geoassets flickr` against a loopback mock of the API behaviour that Flickr's documentation and users describe."""

import json
import os
import time
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from geoassets.clients import flickr as api
from geoassets.clients import rate_limit
from geoassets.clients.retries import Backoff
from geoassets.exchange.flickr import collection
from geoassets.inputs.file_groups import get_download_path
from geoassets_tests.helpers import (
    GEOASSETS_COMMAND,
    build_assets,
    create_city_directory,
    run_cli,
    run_process,
    wait_until,
)

API_KEY, BOX_OPTION = "0123456789abcdef-secret", "--box=2,48,3,49"


def make_photos(row_count, seed=0, first_id=0, **overrides):
    rng = np.random.default_rng(seed)
    columns = {
        "id": first_id + np.arange(row_count),
        "upload": rng.integers(1_100_000_000, 1_600_000_000, row_count),
        "taken": rng.integers(1_000_000_000, 1_100_000_000, row_count),
        "lat": rng.uniform(48.1, 48.9, row_count).round(6),
        "lon": rng.uniform(2.1, 2.9, row_count).round(6),
    }
    return pl.DataFrame(columns | {name: np.broadcast_to(value, row_count) for name, value in overrides.items()})


def format_timestamp(seconds):
    return str(datetime(1970, 1, 1) + timedelta(seconds=seconds))


class FakeFlickr:
    """Mock API with a 4,000-result limit, overlapping pages that skip results, and errors with HTTP status 200."""

    def __init__(self, photos, is_sorted=True):
        self.photos, self.is_sorted, self.call_count = photos, is_sorted, 0
        self.licence_id, self.unindexed_ids, self.ungeotagged_ids = "4", [], []

    def __call__(self, _, query):
        self.call_count += 1
        if query["api_key"] != API_KEY:
            return 200, json.dumps({"stat": "fail", "code": 100, "message": f"Invalid API Key {query['api_key']}"})
        if self.call_count % 97 == 5:
            failures = [(200, '{"stat": "fail", "code": 105, "message": "Unavailable"}'), (200, "<html>"), (502, "")]
            return failures[self.call_count % 3]
        if query["method"] == "flickr.photos.getInfo":
            return 200, json.dumps(self.get_info(int(query["photo_id"])))
        west, south, east, north = map(float, query["bbox"].split(","))
        taken_range = [
            (datetime.fromisoformat(query.get(f"{bound}_taken_date", default)) - datetime(1970, 1, 1)).total_seconds()
            for bound, default in (("min", "1900-01-01"), ("max", "2100-01-01"))
        ]
        matches = self.photos.filter(
            pl.col("lon").is_between(west, east),
            pl.col("lat").is_between(south, north),
            pl.col("upload").is_between(int(query["min_upload_date"]), int(query["max_upload_date"])),
            pl.col("taken").is_between(*taken_range),
            ~pl.col("id").is_in(self.unindexed_ids + self.ungeotagged_ids),
        )
        sort_column = "upload" if "posted" in query["sort"] else "taken"
        sort_columns = [sort_column] if self.is_sorted else []
        matches = matches.sort(*sort_columns, pl.col("id").hash(), descending=query["sort"].endswith("desc"))
        page_size, page = min(int(query["per_page"]), 250), int(query["page"])
        overlap = 20 if page % 2 == 0 else 0
        offset = 0 if page * page_size > 4000 else max(0, (page - 1) * page_size - overlap)
        rows = [
            {
                "id": str(photo_id),
                "owner": f"{photo_id % 50}@N01",
                "dateupload": str(upload_timestamp),
                "datetaken": format_timestamp(taken_timestamp),
                "latitude": str(lat),
                "longitude": str(lon),
                "accuracy": "16",
                "tags": "a b",
                "url_s": f"s{photo_id}",
                "license": self.licence_id,
                "ownername": f"Owner {photo_id % 50}",
            }
            for photo_id, upload_timestamp, taken_timestamp, lat, lon in matches.slice(offset, page_size).iter_rows()
        ]
        return 200, json.dumps(
            {
                "stat": "ok",
                "photos": {
                    "page": page,
                    "pages": -(-matches.height // page_size),
                    "total": str(matches.height),
                    "photo": rows,
                },
            }
        )

    def get_info(self, photo_id):
        if not (rows := self.photos.filter(id=photo_id).to_dicts()):
            return {"stat": "fail", "code": 1, "message": "Photo not found"}
        info = {
            "license": self.licence_id,
            "owner": {"username": f"Owner {photo_id % 50}"},
            "visibility": {"ispublic": 1},
        }
        if photo_id not in self.ungeotagged_ids:
            info["location"] = {"latitude": str(rows[0]["lat"]), "longitude": str(rows[0]["lon"]), "accuracy": "16"}
        return {"stat": "ok", "photo": info}


@pytest.fixture
def run_flickr_command(tmp_path, server, monkeypatch):
    monkeypatch.setenv(api.API_KEY_ENV_VARIABLE, API_KEY)
    monkeypatch.setattr(api, "RETRY_POLICY", replace(api.RETRY_POLICY, max_retries=2, backoff=Backoff(0, 0)))
    return lambda *arguments: run_cli("flickr", "paris", *arguments, "--api-url", server.url, "--data", tmp_path)


def count_collected_ids(data_directory):
    """Return the number of collected lines for each photo id."""
    lines = (
        line for file in data_directory.glob("cities/paris/photos/*.jsonl") for line in file.read_text().splitlines()
    )
    return Counter(int(json.loads(line)["id"]) for line in lines)


def test_collection_resumes_after_a_kill_without_duplicates_and_updates_incrementally(
    tmp_path, server, run_flickr_command
):
    uploads_in_one_minute = 1_300_000_000 + np.arange(9000) % 60
    same_upload_time = {"upload": 1_400_000_000}
    same_location = {"lat": 48.5, "lon": 2.5}
    upload_bursts = [
        make_photos(9000, 1, 35_000, upload=uploads_in_one_minute),
        make_photos(1000, 2, 44_000, **same_upload_time),
        make_photos(4400, 3, 45_000, **same_upload_time, **same_location),
        make_photos(600, 4, 49_400, **same_upload_time, **same_location, taken=1_050_000_000),
    ]
    server.get_response = flickr = FakeFlickr(
        pl.concat([make_photos(35_000), *upload_bursts, make_photos(300, 5, 90_000, lat=10.0)])
    )
    command = [*GEOASSETS_COMMAND, "flickr", "paris", BOX_OPTION, "--api-url", server.url, "--data", tmp_path]
    with run_process(command, tmp_path / "log", env=os.environ):
        wait_until(lambda: (tmp_path / "cities/paris/photos/flickr-00002.jsonl").exists())
    assert 0 < count_collected_ids(tmp_path).total() < 50_000
    previous_call_count = flickr.call_count
    result = run_flickr_command()
    assert (result.code, "flickr.com/help/terms" in result.out, "of about" in result.err) == (0, True, True)
    assert int(server.requests[previous_call_count][1]["min_upload_date"]) > 1_100_000_000, (
        "the second run must resume from the saved upload date"
    )
    assert count_collected_ids(tmp_path) == dict.fromkeys(range(50_000), 1)
    assert flickr.call_count < 2.2 * 50_000 / 250

    flickr.photos = pl.concat([flickr.photos, make_photos(30, 6, 50_000, upload=1_700_000_000)])
    flickr.call_count = 0
    assert "30 new photos, and 50,030 in all" in run_flickr_command("--no-recheck").out
    assert flickr.call_count == 1
    photos = build_assets(tmp_path / "cities/paris", "photos").photos
    assert (
        photos.select(pl.col("photo_id").n_unique(), pl.len(), pl.col("taken_at", "url").count()).row(0)
        == (50_030,) * 4
    )
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and API_KEY.encode() in path.read_bytes()]


def test_area_defaults_to_poi_bounds_and_result_order_is_irrelevant(tmp_path, server, run_flickr_command):
    (create_city_directory(tmp_path, "paris") / "pois.csv").write_text("name,lat,lon\nA,48.1,2.1\nB,48.5,2.9\n")
    photos = make_photos(3000)
    server.get_response = FakeFlickr(photos, is_sorted=False)
    assert run_flickr_command().code == 0
    assert count_collected_ids(tmp_path) == dict.fromkeys(photos.filter(pl.col("lat") <= 48.51)["id"], 1)


def test_errors_include_a_hint_and_redact_the_api_key(server, run_flickr_command, monkeypatch):
    assert "--box" in run_flickr_command().err
    server.get_response = lambda *_: (503, "")
    assert "Flickr is unavailable (status 503). Run the command again" in run_flickr_command(BOX_OPTION).err
    server.get_response = FakeFlickr(make_photos(1))
    monkeypatch.setenv(api.API_KEY_ENV_VARIABLE, "wrong-key")
    assert "Invalid API Key the key. Check FLICKR_API_KEY" in run_flickr_command(BOX_OPTION).err
    monkeypatch.delenv(api.API_KEY_ENV_VARIABLE)
    assert "Set FLICKR_API_KEY" in run_flickr_command(BOX_OPTION).err


def test_hourly_call_limit_holds_across_runs(tmp_path, server, run_flickr_command, monkeypatch):
    class FakeClock:
        now = 1e9

        def time(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    fake_clock, flickr, request_times = FakeClock(), FakeFlickr(make_photos(2000)), []
    monkeypatch.setattr(rate_limit, "time", fake_clock)
    monkeypatch.setattr(api, "MAX_CALLS_PER_HOUR", 4)

    def handle_request(*request):
        request_times.append(fake_clock.now)
        fake_clock.sleep(100)
        return flickr(*request)

    server.get_response = handle_request
    assert "Waiting for" in run_flickr_command(BOX_OPTION).err
    run_flickr_command()
    assert len(count_collected_ids(tmp_path)) == 2000
    assert min(np.subtract(request_times[4:], request_times[:-4])) >= 3600


def remove_lines_containing(data_directory, text):
    for file in data_directory.glob("cities/paris/photos/*.jsonl"):
        file.write_text("".join(line for line in file.read_text().splitlines(True) if text not in line))


def test_removed_photos_and_owners_stay_removed_after_collection_restarts(tmp_path, server, run_flickr_command):
    server.get_response = flickr = FakeFlickr(make_photos(200, upload=int(time.time()) - 60))
    run_flickr_command(BOX_OPTION)
    remove_lines_containing(tmp_path, '"7@N01"')
    remove_lines_containing(tmp_path, '"id": "8"')
    flickr.photos = pl.concat([flickr.photos, make_photos(100, 1, 200, upload=int(time.time()))])
    expected = {photo_id: 1 for photo_id in range(300) if photo_id % 50 != 7 and photo_id != 8}
    for _ in range(2):
        assert run_flickr_command().code == 0
        assert count_collected_ids(tmp_path) == expected
    for file in tmp_path.glob("cities/paris/photos/*.jsonl"):
        file.unlink()
    run_flickr_command()
    assert count_collected_ids(tmp_path) == expected
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b'"7@N01' in path.read_bytes()]


def test_deleted_file_stays_deleted_until_removals_are_reset(tmp_path, server, run_flickr_command):
    photos_directory, now = tmp_path / "cities/paris/photos", int(time.time())
    server.get_response = flickr = FakeFlickr(make_photos(20, upload=now - 60))
    run_flickr_command(BOX_OPTION)
    # The owner is `id % 50`, so owners 0 to 9 have photos only in the first file.
    flickr.photos = pl.concat([flickr.photos, make_photos(20, 1, 60, upload=now - 30)])
    run_flickr_command()
    (photos_directory / "flickr-00001.jsonl").unlink()
    flickr.photos = pl.concat([flickr.photos, make_photos(20, 2, 100, upload=now)])
    for _ in range(2):
        assert run_flickr_command().code == 0
        assert set(count_collected_ids(tmp_path)) == {*range(60, 80), *range(110, 120)}
    for path in [*photos_directory.glob("flickr-*.jsonl"), photos_directory / ".flickr-removed.json"]:
        path.unlink()
    run_flickr_command()
    assert set(count_collected_ids(tmp_path)) == set(flickr.photos["id"])


def test_lines_removed_from_unindexed_files_stay_removed(tmp_path, server, run_flickr_command):
    server.get_response = FakeFlickr(make_photos(200))
    run_flickr_command(BOX_OPTION)
    for index_path in tmp_path.glob("cities/paris/photos/.*.index"):
        index_path.unlink()
    remove_lines_containing(tmp_path, '"7@N01"')
    for _ in range(2):
        run_flickr_command()
        assert set(count_collected_ids(tmp_path)) == {photo_id for photo_id in range(200) if photo_id % 50 != 7}


def test_excluded_users_are_skipped_and_their_existing_photos_dropped(tmp_path, server, run_flickr_command):
    server.get_response = FakeFlickr(make_photos(200))
    excluded_users_path = create_city_directory(tmp_path, "paris") / "excluded_users.csv"
    excluded_users_path.write_text("user_id\n3@N01\n")
    run_flickr_command(BOX_OPTION)
    assert {photo_id % 50 for photo_id in count_collected_ids(tmp_path)} == set(range(50)) - {3}
    excluded_users_path.write_text("user_id\n4@N01\n")
    assert "Dropped 4 photos of excluded users" in run_flickr_command().out
    assert {photo_id % 50 for photo_id in count_collected_ids(tmp_path)} == set(range(50)) - {4}


def test_update_drops_non_public_photos_and_updates_licences(tmp_path, server, run_flickr_command):
    server.get_response = flickr = FakeFlickr(make_photos(600))
    run_flickr_command(BOX_OPTION)
    download_path = tmp_path / "cities/paris" / get_download_path("s1")
    download_path.parent.mkdir()
    download_path.touch()
    updated_lat = pl.when(id=3).then(10.0).otherwise("lat")
    flickr.photos = pl.concat([flickr.photos.remove(id=1).with_columns(lat=updated_lat), make_photos(1, 1, 600)])
    flickr.ungeotagged_ids, flickr.unindexed_ids, flickr.licence_id = [2], [4], "0"
    assert "Rechecked 600 photos, and dropped 3" in run_flickr_command().out
    assert count_collected_ids(tmp_path) == dict.fromkeys(set(range(601)) - {1, 2, 3}, 1)
    assert not download_path.exists()
    photos = build_assets(tmp_path / "cities/paris", "photos").photos
    assert photos["licence"].unique().to_list() == ["0"]
    assert photos.filter(photo_id="54").select("owner_name", "page_url").row(0) == (
        "Owner 4",
        "https://www.flickr.com/photos/4@N01/54/",
    )
    flickr.ungeotagged_ids = []
    run_flickr_command()
    assert 2 in count_collected_ids(tmp_path), "a photo that reappears in search results must be collected again"


def test_recheck_stops_at_the_call_limit_and_resumes_in_the_next_run(tmp_path, server, run_flickr_command, monkeypatch):
    server.get_response = flickr = FakeFlickr(make_photos(1000))
    run_flickr_command(BOX_OPTION)
    deleted_ids = set(flickr.photos.sort("upload")["id"][::100])
    flickr.photos = flickr.photos.remove(pl.col("id").is_in(deleted_ids))
    monkeypatch.setattr(collection, "_RECHECK_BATCH_SIZE", 200)
    monkeypatch.setattr(api, "MAX_CALLS_PER_HOUR", 8)
    remaining_counts, messages = [], []
    for _ in range(3):
        (tmp_path / ".geoassets/cache/flickr/calls.json").unlink()  # Reset the hourly call limit.
        flickr.call_count = 10
        messages.append(run_flickr_command().err)
        assert flickr.call_count - 10 <= 8
        remaining_counts.append(len(deleted_ids & count_collected_ids(tmp_path).keys()))
    assert "The next run resumes the recheck" in messages[0]
    assert 10 > remaining_counts[0] > remaining_counts[1] > remaining_counts[-1] == 0
    assert len(count_collected_ids(tmp_path)) == 990
