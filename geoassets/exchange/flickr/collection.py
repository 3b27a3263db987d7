"""Collect an area's photos into a city's `photos/` directory, and recheck the stored ones."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import shapely

from geoassets.clients.flickr import SIZE_URL_FIELDS, FlickrClient, Photo, SearchBounds
from geoassets.common.files import read_json, write_text_atomically
from geoassets.common.flickr import build_flickr_page_url
from geoassets.exchange.areas import Area, Box
from geoassets.exchange.flickr.photo_files import RECHECKED_FIELDS, PhotoFileStore, get_rechecked_values
from geoassets.exchange.flickr.searches import advance_search
from geoassets.inputs.tables.excluded_users import ExcludedUserFilter

_STORED_FIELDS = (
    *("id", "owner", "ownername", "datetaken", "datetakengranularity", "datetakenunknown", "dateupload"),
    *("latitude", "longitude", "accuracy", "tags", "media", "license", *SIZE_URL_FIELDS),
)
_PHOTOS_PER_FILE = 2500
_SAVE_INTERVAL_SECONDS = 60
_RECHECK_BATCH_SIZE = 2400
"""A batch fits within the hourly rate limit even if every photo needs a separate API call."""
_SEARCH_OVERLAP_SECONDS = 86_400
"""Flickr indexes photos with a delay, so each run searches the day before the previous run again."""


@dataclass
class CollectionState:
    """The checkpoint of a collection, stored in `.flickr.json`. Times are Unix seconds."""

    boxes: list[Box] = field(default_factory=list)
    outline: str | None = None
    """The polygon of the area as well-known text (WKT), if it has one."""
    pending: list[SearchBounds] = field(default_factory=list)
    began_at: int = 0
    """The time at which the pending searches were created."""
    latest_upload: int = 1
    files: int = 0
    """The number of photo files when the checkpoint was written."""
    rechecked_until: int = 0
    """The upload time after which the next recheck begins."""
    unindexed_until: int = 0
    """The photos up to this upload time have no index file, so any that is not stored counts as removed by the user."""


class PhotoCollector:
    """A resumable collection of a city's photos.

    The checkpoint is written after the photo files, so an interruption can only cause some searches to be repeated.
    """

    def __init__(self, city_directory: Path, excluded_users: ExcludedUserFilter) -> None:
        self.files = PhotoFileStore(city_directory)
        self._excluded_users = excluded_users
        self.state = CollectionState(**read_json(self.files.directory / ".flickr.json") or {})
        if self.state.files and not self.files.initial_file_count:  # Deleting all files restarts the collection.
            self.state = CollectionState(self.state.boxes, self.state.outline)
        elif self.files.has_unindexed_files and not self.state.pending:
            self.state.unindexed_until = self.state.latest_upload
        self.added_count = self.dropped_count = self.unreachable_count = 0
        self._unsaved_photos: dict[str, Photo] = {}
        owners = pl.Series([photo.owner for photo in self.files.photos.values()], dtype=pl.String)
        excluded_ids = pl.Series(list(self.files.photos), dtype=pl.String).filter(excluded_users.contains(owners))
        self.excluded_count = len(excluded_ids)
        self.files.update_photos(dict.fromkeys(excluded_ids))
        if self.state.boxes:
            self._save_checkpoint()

    @property
    def area(self) -> Area | None:
        """Return the area of the last run, or None if there was none."""
        return Area(self.state.boxes, shapely.from_wkt(self.state.outline)) if self.state.boxes else None

    def is_complete(self, area: Area) -> bool:
        """Return whether an earlier run has collected all of `area`, so that the current run is an update."""
        return self._matches_saved_area(area) and bool(self.state.began_at) and not self.state.pending

    def collect_photos(self, client: FlickrClient, area: Area, on_progress: Callable[[int], None]) -> None:
        """Store the new photos of `area`. `on_progress` receives Flickr's upper bound on the photo count."""
        state = self._start_run(area)
        expected_count = 0
        saved_at = time.monotonic()
        try:
            while state.pending:
                result = advance_search(client, SearchBounds(*state.pending[-1]))
                expected_count = max(expected_count, self.added_count + result.total_count)
                self._add_photos(result.photos, area)
                state.pending[-1:] = result.remaining_searches[::-1]
                self.unreachable_count += result.unreachable_count
                if (
                    len(self._unsaved_photos) >= _PHOTOS_PER_FILE
                    or time.monotonic() > saved_at + _SAVE_INTERVAL_SECONDS
                ):
                    self._save_checkpoint()
                    saved_at = time.monotonic()
                on_progress(expected_count)
        finally:
            self._save_checkpoint()

    def recheck_photos(self, client: FlickrClient, area: Area, on_progress: Callable[[int], None]) -> None:
        """Search for the stored photos of `area` again, resuming where the last recheck stopped.

        Photos that are no longer public in `area` are dropped; the others get their current licence and position.
        `on_progress` receives the number of photos in each finished batch.
        """
        for first_upload, last_upload, photo_ids in self._list_recheck_batches(area):
            changes: dict[str, Photo | None] = {}
            try:
                found_photos = self._search_upload_range(client, area, first_upload, last_upload)
                for photo_id in photo_ids:
                    # A search can miss a photo that exists, so each missing one is looked up by id.
                    photo = found_photos.get(photo_id) or client.get_public_photo(photo_id)
                    if photo is None or (photo_id not in found_photos and not _select_photos_in_area([photo], area)):
                        changes[photo_id] = None
                    elif get_rechecked_values(photo) != self.files.photos[photo_id].rechecked_values:
                        changes[photo_id] = {name: photo[name] for name in RECHECKED_FIELDS if name in photo}
                self.state.rechecked_until = last_upload
            finally:
                self.files.update_photos(changes)
                self.dropped_count += sum(change is None for change in changes.values())
                self._save_checkpoint()
            on_progress(len(photo_ids))

    def _list_recheck_batches(self, area: Area) -> list[tuple[int, int, list[str]]]:
        """Return consecutive upload time ranges with the ids of their stored photos, least recently checked first."""
        rows = [(photo_id, photo.uploaded_at, photo.lat, photo.lon) for photo_id, photo in self.files.photos.items()]
        stored_photos = pl.DataFrame(
            rows, {"id": pl.String, "upload": pl.Int64, "lat": float, "lon": float}, orient="row"
        )
        stored_photos = stored_photos.filter(
            area.contains(stored_photos["lat"].to_numpy(), stored_photos["lon"].to_numpy())
        ).sort("upload")
        upload_times = stored_photos["upload"]
        rechecked_until = self.state.rechecked_until
        batch_bounds = sorted(
            {0, rechecked_until, *upload_times[_RECHECK_BATCH_SIZE - 1 :: _RECHECK_BATCH_SIZE], *upload_times.tail(1)}
        )
        batches = [
            (start + 1, end, stored_photos.filter(pl.col("upload").is_between(start + 1, end))["id"].to_list())
            for start, end in pairwise(batch_bounds)
        ]
        return sorted(batches, key=lambda batch: batch[1] <= rechecked_until)

    def _search_upload_range(
        self, client: FlickrClient, area: Area, first_upload: int, last_upload: int
    ) -> dict[str, Photo]:
        """Return the photos of `area` in the upload time range by id, and add any newly geotagged or public ones."""
        pending_searches = list(_list_searches(area, first_upload, last_upload))
        found_photos: dict[str, Photo] = {}
        while pending_searches:
            result = advance_search(client, pending_searches.pop())
            pending_searches += result.remaining_searches
            found_photos |= {str(photo["id"]): photo for photo in _select_photos_in_area(result.photos, area)}
            self._add_photos(result.photos, area)
        return found_photos

    def _matches_saved_area(self, area: Area) -> bool:
        outline = None if area.polygon is None else area.polygon.wkt
        return (list(map(list, area.boxes)), outline) == (list(map(list, self.state.boxes)), self.state.outline)

    def _start_run(self, area: Area) -> CollectionState:
        if not self._matches_saved_area(area):
            self.state = CollectionState(area.boxes, None if area.polygon is None else area.polygon.wkt)
        if not (state := self.state).pending:
            first_upload = max(1, min(state.latest_upload, state.began_at - _SEARCH_OVERLAP_SECONDS))
            state.began_at = int(time.time())
            state.pending = list(_list_searches(area, first_upload, state.began_at + _SEARCH_OVERLAP_SECONDS))
        return state

    def _add_photos(self, photos: list[Photo], area: Area) -> None:
        self.state.latest_upload = max([self.state.latest_upload, *(int(photo["dateupload"]) for photo in photos)])
        photos = _select_photos_in_area(photos, area)
        are_excluded = self._excluded_users.contains(pl.Series([photo["owner"] for photo in photos], dtype=pl.String))
        for photo, is_excluded in zip(photos, are_excluded, strict=True):
            photo_id = str(photo["id"])
            if is_excluded or photo_id in self.files.photos or photo_id in self._unsaved_photos:
                continue
            if not self.files.is_removed(photo) and int(photo["dateupload"]) > self.state.unindexed_until:
                page_url_field = {"page_url": build_flickr_page_url(photo["owner"], photo_id)}
                self._unsaved_photos[photo_id] = {
                    key: photo[key] for key in _STORED_FIELDS if key in photo
                } | page_url_field
                self.added_count += 1

    def _save_checkpoint(self) -> None:
        if self._unsaved_photos:
            self.files.append_photos(list(self._unsaved_photos.values()))
        self.state.files = len(self.files.list_files())
        self._unsaved_photos = {}
        write_text_atomically(self.files.directory / ".flickr.json", json.dumps(asdict(self.state)))


def _list_searches(area: Area, first_upload: int, last_upload: int) -> Iterator[SearchBounds]:
    """Yield a search for each box of `area`, or two if it crosses the antimeridian, which Flickr does not support."""
    for west, south, east, north in area.boxes:
        for search_west, search_east in [(west, east)] if west <= east else [(west, 180), (-180, east)]:
            yield SearchBounds(search_west, south, search_east, north, first_upload, last_upload)


def _select_photos_in_area(photos: list[Photo], area: Area) -> list[Photo]:
    lat, lon = (np.array([float(photo.get(axis) or "nan") for photo in photos]) for axis in ("latitude", "longitude"))
    return [photo for photo, is_inside in zip(photos, area.contains(lat, lon), strict=True) if is_inside]
