"""Read Google Takeout sidecars: small JSON files that hold the time and position of each picture."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from geoassets.common.files import read_json

EDITED_SUFFIX_PATTERN = r"[-_ ]+(?:edited|bearbeitet|modifié|editado|modificato|bewerkt)"
"""Matches the suffix of the stem of an edited copy, which has no sidecar of its own."""
_MAX_SIDECAR_BYTES = 100_000
_ALBUM_FIELDS = {"title", "description", "access", "date", "location", "geoData", "enrichments", "sharedAlbumComments"}
"""The keys that identify an album's metadata file, whose name depends on the account's language."""
_TRASH_DIRECTORY_NAMES = {"trash", "bin", "papierkorb", "corbeille", "papelera", "cestino", "prullenbak", "lixeira"}
_MAX_STEM_LENGTH = 47
"""Takeout truncates a file's stem to this many characters."""
_UTC_OFFSETS_SECONDS = range(-12 * 3600, 14 * 3600 + 1, 900)


class Sidecar(NamedTuple):
    """The values of one sidecar file."""

    taken_at: str | None
    """Unix time in seconds."""
    position: tuple[float, float] | None
    """`(lat, lon)`."""
    is_trashed: bool


@dataclass
class Sidecars:
    """The sidecars and albums found among the photo files."""

    by_picture: dict[str, Sidecar] = field(default_factory=dict)
    """The sidecars by the path of their picture or video, which may not exist."""
    handled_paths: set[str] = field(default_factory=set)
    """The paths of the sidecars, their pictures and the album metadata, which must not be read as tables."""
    album_directories: set[str] = field(default_factory=set)
    """The directories that hold a sidecar or an album's metadata."""

    def is_trashed(self, name: str) -> bool:
        """Return whether the owner has deleted the picture `name`, according to its sidecar or its directory."""
        directory = PurePosixPath(name).parent
        if directory.name.lower() in _TRASH_DIRECTORY_NAMES and str(directory) in self.album_directories:
            return True
        return bool((sidecar := self._find_sidecar(name)) and sidecar.is_trashed)

    def merge_into_record(self, name: str, record: dict[str, Any]) -> dict[str, Any]:
        """Return the EXIF `record` of the picture `name` with `is_album`, and the time and position of its sidecar.

        The owner's corrections are only in the sidecar, so its values replace those of EXIF.
        """
        path = PurePosixPath(name)
        merged_record = record | {"is_album": "/".join(path.parts[:2]) in self.album_directories}
        if sidecar := self._find_sidecar(name):
            if sidecar.taken_at and not _is_zone_guessed(sidecar.taken_at, record):
                merged_record["taken_at"] = sidecar.taken_at
            if sidecar.position:
                merged_record["lat"], merged_record["lon"] = sidecar.position
        if str(path.parent) in self.album_directories:  # A Takeout belongs to one account, regardless of the artist.
            merged_record["artist"] = None
        return merged_record

    def _find_sidecar(self, name: str) -> Sidecar | None:
        original_name = re.sub(rf"(?i){EDITED_SUFFIX_PATTERN}(?=(\(\d+\))?\.\w+$)", "", name)
        return self.by_picture.get(name) or self.by_picture.get(original_name)


def _is_zone_guessed(timestamp: str, record: dict[str, Any]) -> bool:
    """Return whether the sidecar's Unix `timestamp` is just the EXIF time of `record`, read in some time zone.

    If EXIF has neither an offset nor a position, Google has to guess the zone, and the camera's clock is more reliable.
    """
    if not record.get("taken_at") or math.isfinite(record.get("lat") or math.nan):
        return False
    exif_time = datetime.fromisoformat(record["taken_at"])
    offset_seconds = int(exif_time.replace(tzinfo=UTC).timestamp()) - int(timestamp)
    return exif_time.tzinfo is None and offset_seconds in _UTC_OFFSETS_SECONDS


def read_sidecars(city_directory: Path, file_names: Sequence[str]) -> Sidecars:
    """Return the sidecars and albums among `file_names`, which are relative to `city_directory`."""
    sidecars, existing_paths = Sidecars(), set(file_names)
    for name in file_names:
        path = PurePosixPath(name)
        is_small_json = (
            path.suffix.lower() == ".json"
            and "/" in name
            and (city_directory / name).stat().st_size < _MAX_SIDECAR_BYTES
        )
        if not is_small_json or not isinstance(document := read_json(city_directory / name), dict):
            continue
        if isinstance(taken_time := document.get("photoTakenTime"), dict):
            picture_path = _resolve_picture_path(path, str(document.get("title", "")), existing_paths)
            timestamp = str(taken_time.get("timestamp"))
            sidecars.by_picture[picture_path] = Sidecar(
                timestamp if re.fullmatch(r"-?[1-9]\d+", timestamp) else None,
                _parse_position(document),
                is_trashed=bool(document.get("trashed") or document.get("inTrash")),
            )
            sidecars.handled_paths |= {name, picture_path}
            sidecars.album_directories.add(str(path.parent))
        elif "title" in document and (path.name == "metadata.json" or document.keys() <= _ALBUM_FIELDS):
            sidecars.handled_paths.add(name)
            sidecars.album_directories.add(str(path.parent))
    return sidecars


def _resolve_picture_path(sidecar_path: PurePosixPath, title: str, existing_paths: set[str]) -> str:
    """Return the path of the picture that a sidecar describes, preferring one in `existing_paths`.

    The second IMG.jpg of an album is named IMG(1).jpg, and its sidecar IMG.jpg(1).json.
    """
    stem_match = re.fullmatch(r"(.*?)(?:\.s[a-z-]*|\.)?(\(\d+\))?", sidecar_path.stem)
    base_name, copy_suffix = stem_match.groups("")  # type: ignore[union-attr]
    names = [PurePosixPath(name.replace("/", "_")) for name in (title, base_name) if name.strip(".")] or [sidecar_path]
    candidates = [
        f"{sidecar_path.parent}/{name.stem[:max_length]}{copy_suffix}{name.suffix}"
        for name in names
        for max_length in (None, _MAX_STEM_LENGTH)
    ]
    return next((candidate for candidate in candidates if candidate in existing_paths), candidates[0])


def _parse_position(document: dict[str, Any]) -> tuple[float, float] | None:
    """Return `(lat, lon)` from a sidecar's JSON `document`, or None. Takeout writes zeros for an unknown position."""
    for key in ("geoData", "geoDataExif"):
        match document.get(key):
            case {"latitude": int() | float() as lat, "longitude": int() | float() as lon} if lat or lon:
                return float(lat), float(lon)
    return None
