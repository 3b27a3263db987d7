"""Store photo metadata in `flickr-*.jsonl` files, and track the photos that the user removes from them."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from geoassets.clients.flickr import SIZE_URL_FIELDS, Photo
from geoassets.common.errors import UserError
from geoassets.common.files import read_json, write_text_atomically
from geoassets.inputs.file_groups import get_download_path

RECHECKED_FIELDS = ("license", "ownername", "latitude", "longitude", "accuracy")


class StoredPhoto(NamedTuple):
    """The in-memory summary of a stored photo, with the file that contains it."""

    file: Path
    owner: str
    uploaded_at: int
    lat: float
    lon: float
    rechecked_values: tuple[str, ...]


def get_rechecked_values(photo: Photo) -> tuple[str, ...]:
    """Return the `RECHECKED_FIELDS` of `photo` as strings, since Flickr returns some as either numbers or strings."""
    return tuple(str(photo.get(field, "")) for field in RECHECKED_FIELDS)


class PhotoFileStore:
    """The photo files of a city, each with a hidden index of the hashed photo and owner ids written to it.

    A photo or owner id that is in an index but in no photo file counts as removed by the user.
    Removed photos and owners are never collected again. Deleting a file removes its photos, unless no photo file
    remains: that restarts the collection.
    """

    def __init__(self, city_directory: Path) -> None:
        self.directory = city_directory / "photos"
        self.photos: dict[str, StoredPhoto] = {}
        self._removed_hashes = set(read_json(self.directory / ".flickr-removed.json") or ())
        files = self.list_files()
        self.initial_file_count = len(files)
        self.has_unindexed_files = not all(_get_index_path(file).exists() for file in files)
        self._record_removals({file: self._load_file(file) for file in files})

    def list_files(self) -> list[Path]:
        """Return the paths of the photo files, in order of creation."""
        return sorted(self.directory.glob("flickr-[0-9][0-9][0-9][0-9][0-9].jsonl"))

    def is_removed(self, photo: Photo) -> bool:
        """Return whether the user has removed `photo`, or all photos of its owner."""
        return bool(self._removed_hashes) and not self._removed_hashes.isdisjoint(_hash_ids([photo]))

    def append_photos(self, photos: list[Photo]) -> None:
        """Write `photos` to a new file."""
        last_number = max((int(file.stem.removeprefix("flickr-")) for file in self.list_files()), default=0)
        file = self.directory / f"flickr-{last_number + 1:05}.jsonl"
        _write_photos(file, photos)
        _write_index(file, _hash_ids(photos))
        self._register_photos(file, photos)

    def update_photos(self, changes: Mapping[str, Photo | None]) -> None:
        """Merge new field values into stored photos, by id. None drops a photo, and deletes its downloaded picture."""
        for file in {self.photos.pop(photo_id).file for photo_id in changes}:
            remaining_photos = []
            for photo in _read_photos(file):
                if (change := changes.get(str(photo["id"]), {})) is None:
                    self._delete_download(photo)
                else:
                    remaining_photos.append(photo | change)
            # The index is written first, or an interruption between the writes would look like a removal by the user.
            _write_index(file, _hash_ids(remaining_photos))
            _write_photos(file, remaining_photos)
            self._register_photos(file, remaining_photos)

    def _register_photos(self, file: Path, photos: Iterable[Photo]) -> None:
        for photo in photos:
            self.photos[str(photo["id"])] = _summarise_photo(file, photo)

    def _load_file(self, file: Path) -> set[str]:
        """Register the photos of `file`, and return the hashes that its index should contain."""
        try:
            self._register_photos(file, photos := _read_photos(file))
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{file} has a line that is not a collected photo. Remove the line.") from None
        return _hash_ids(photos)

    def _record_removals(self, current_hashes: Mapping[Path, set[str]]) -> None:
        indexed_hashes = {path: set(read_json(path) or ()) for path in self.directory.glob(".flickr-*.index")}
        removed_hashes = set().union(*indexed_hashes.values()) - set().union(*current_hashes.values())
        if removed_hashes and current_hashes:
            self._removed_hashes |= removed_hashes
            write_text_atomically(self.directory / ".flickr-removed.json", json.dumps(sorted(self._removed_hashes)))
        for file, hashes in current_hashes.items():
            if not hashes:
                file.unlink()
            elif hashes != indexed_hashes.get(_get_index_path(file)):
                _write_index(file, hashes)
        for index_path in indexed_hashes.keys() - set(map(_get_index_path, self.list_files())):
            index_path.unlink()

    def _delete_download(self, photo: Photo) -> None:
        for url in filter(None, map(photo.get, SIZE_URL_FIELDS)):
            (self.directory.parent / get_download_path(url)).unlink(missing_ok=True)


def _summarise_photo(file: Path, photo: Photo) -> StoredPhoto:
    position = float(photo["latitude"]), float(photo["longitude"])
    return StoredPhoto(file, photo["owner"], int(photo["dateupload"]), *position, get_rechecked_values(photo))


def _hash_ids(photos: Collection[Photo]) -> set[str]:
    ids = {f"photo {photo['id']}" for photo in photos} | {f"owner {photo['owner']}" for photo in photos}
    return {hashlib.sha256(text.encode()).hexdigest()[:16] for text in ids}


def _get_index_path(file: Path) -> Path:
    return file.with_name(f".{file.stem}.index")


def _write_index(file: Path, hashes: set[str]) -> None:
    write_text_atomically(_get_index_path(file), json.dumps(sorted(hashes)))


def _write_photos(file: Path, photos: list[Photo]) -> None:
    """Write `photos` as JSON Lines, or delete `file` if there are none, since an empty file is invalid input."""
    if photos:
        write_text_atomically(file, "".join(json.dumps(photo) + "\n" for photo in photos))
    else:
        file.unlink()


def _read_photos(file: Path) -> list[Photo]:
    return [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]
