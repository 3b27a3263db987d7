"""Classify a city's files by their paths, which are relative to the city directory and use forward slashes."""

import hashlib
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

from geoassets.inputs.exports.file_names import PUBLISHED_NAME_PATTERNS

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".png", ".webp", ".tif", ".tiff", ".avif", ".gif", ".bmp")
DOWNLOADS_DIRECTORY = "downloads"
"""The directory that `geoassets pictures` downloads to."""
FILES_READ_CHECK_NAME = "files_read"
"""The name of the data check that lists the files that match an input but were not read."""
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")


def is_picture(file_name: str) -> bool:
    """Return whether `file_name` has the suffix of a picture format."""
    return file_name.lower().endswith(PICTURE_SUFFIXES)


def is_place_picture(file_name: str) -> bool:
    """Return whether `file_name` is a picture under `pictures/`."""
    return file_name.lower().startswith("pictures/") and is_picture(file_name)


def get_download_path(url: str) -> str:
    """Return the relative path at which `geoassets pictures` stores the picture downloaded from `url`."""
    return f"{DOWNLOADS_DIRECTORY}/{hashlib.sha256(url.encode()).hexdigest()[:24]}.jpg"


def is_download(file_name: str) -> bool:
    """Return whether `file_name` is under the downloads directory."""
    return file_name.startswith(f"{DOWNLOADS_DIRECTORY}/")


def is_weights_file(file_name: str) -> bool:
    """Return whether `file_name` has the suffix of a file of neural network weights."""
    return file_name.lower().endswith((".safetensors", ".pth", ".pt", ".bin"))


def is_map_file(file_name: str) -> bool:
    """Return whether `file_name` has the suffix of an OpenStreetMap extract."""
    return file_name.lower().endswith((".pbf", ".osm"))


class FileGroup(NamedTuple):
    """A named group of a city's files that a pipeline step reads."""

    name: str
    description: str
    matches: Callable[[str], bool]
    """A predicate on a path that is relative to the city directory and uses forward slashes."""


ALL_PICTURE_FILES = FileGroup("pictures", "Every picture file in the city's folder.", is_picture)
PLACE_PICTURE_FILES = FileGroup("place_pictures", "The files in the city's `pictures/`.", is_place_picture)
WEIGHTS_FILES = FileGroup("weights", "Any file of network weights in the city's folder.", is_weights_file)
MAP_FILES = FileGroup("maps", "Any OpenStreetMap extract in the city's folder.", is_map_file)


def build_input_file_group(input_name: str) -> FileGroup:
    """Return the group of files of the input `input_name`.

    For `photos`, it matches photos.csv, photos_2020.csv, photos (1).csv and everything under photos/. It also matches
    public datasets under their published file names.
    """
    description = (
        f"The city's files whose names begin with `{input_name}`, and all files in `{input_name}/`, ignoring case."
    )
    pattern = re.compile(rf"(?is){input_name}(/.*|([^a-z/][^/]*)?)|{PUBLISHED_NAME_PATTERNS.get(input_name, '$^')}")
    return FileGroup(
        input_name,
        description,
        lambda name: bool(pattern.fullmatch(name)) and not (is_map_file(name) or is_weights_file(name)),
    )


def get_top_directory(file_name: str) -> str | None:
    """Return the input's top-level subdirectory: `ann` for `photos/ann/trip/a.jpg`, None for `photos/a.jpg`."""
    return next(iter(PurePosixPath(file_name).parts[1:-1]), None)


def get_format_suffix(file_name: str) -> str:
    """Return the lowercase suffix without compression: `.csv` for `a.csv` and `a.CSV.gz`, and empty for `a.gz`."""
    path = PurePosixPath(file_name.lower())
    return PurePosixPath(path.stem).suffix if path.suffix in COMPRESSION_SUFFIXES else path.suffix
