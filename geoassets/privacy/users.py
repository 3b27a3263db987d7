"""Infer the users of pictures and rows that have no user id.

Counting one person as several users would defeat the suppression of small counts in `privacy.counts`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from geoassets.common.text_normalisation import normalise_name

_ALBUM_NAME_PATTERN = re.compile(
    r"(?<!\d)20[0-3]\d(?!\d)|\b19\d\d\b|\b(19|20)\d\d(0[1-9]|1[0-2])(\d\d)?\b|\b\d\d?[-. ]\d\d?[-. ]\d\d\b"
    r"|\b(january|february|march|july|september|october|november|december)\b|^\d{3}[a-z]{5}$"
    r"|\b(dcim|camera|screenshot|takeout|whatsapp|download|backup|album|favou?rite|untitled|holiday|vacation|trip)s?\b"
    r"|^(google |my |all )?(photo|foto|picture|image)s$|^(bilder|i?phone|ipad|pixel|galaxy|gopro|drone)\b",
    re.IGNORECASE,
)
_MIN_ALBUM_FRACTION = 0.1
"""If at least this fraction of the directories are dates or albums, no directory is treated as a user."""
_COPYRIGHT_NOTICE_PATTERN = re.compile(r"copyright|\(c\)|all rights reserved|\b(19|20)\d\d\b", re.IGNORECASE)


class PhotoOrigin(NamedTuple):
    """The directory and EXIF fields of a picture or row, from which its user is inferred."""

    top_directory: str | None
    """The top-level subdirectory of the input directory."""
    artist: str | None
    camera_model: str | None
    camera_serial: str | None
    is_album: bool
    """Whether an export's metadata marks the directory as an album."""


def group_origins_by_user(row_counts: Mapping[PhotoOrigin, int]) -> list[list[PhotoOrigin]]:
    """Return the keys of `row_counts` in one group per inferred user.

    Each directory from `find_user_directories` is one user, and users that share an artist or a camera are merged.
    Outside those directories, only different artists are different users.
    """
    from scipy.cluster.hierarchy import DisjointSet

    user_directories, ambiguous_models = find_user_directories(row_counts), _find_ambiguous_models(row_counts)
    unassigned_counts = Counter(
        {origin: count for origin, count in row_counts.items() if origin.top_directory not in user_directories}
    )
    # A picture without an artist may be any artist's, so it must not create another user.
    most_common_artist = next((origin.artist for origin, _ in unassigned_counts.most_common() if origin.artist), None)
    origin_groups = DisjointSet(row_counts)
    first_origin_by_key: dict[tuple[str | None, ...], PhotoOrigin] = {}
    for origin in row_counts:
        merge_keys: list[tuple[str | None, ...]] = []
        if origin.top_directory in user_directories:
            merge_keys.append(("directory", origin.top_directory))
        elif not origin.artist:
            merge_keys.append(("artist", _normalise_artist(most_common_artist or "")))
        if origin.artist:
            merge_keys.append(("artist", _normalise_artist(origin.artist)))
        if origin.camera_serial:
            merge_keys.append(("serial", origin.camera_model, origin.camera_serial))
        if origin.camera_model in ambiguous_models:
            merge_keys.append(("model", origin.camera_model))
        for key in merge_keys:
            origin_groups.merge(origin, first_origin_by_key.setdefault(key, origin))
    return [list(origins) for origins in origin_groups.subsets()]


def find_user_directories(origins: Collection[PhotoOrigin]) -> set[str]:
    """Return the directories whose names may be user ids, not dates or album titles."""
    directories = {origin.top_directory for origin in origins if origin.top_directory}
    album_directories = {origin.top_directory for origin in origins if origin.top_directory and origin.is_album}
    album_directories |= {
        directory for directory in directories if _ALBUM_NAME_PATTERN.search(directory.replace("_", " "))
    }
    return (
        set() if len(album_directories) >= _MIN_ALBUM_FRACTION * len(directories) else directories - album_directories
    )


def _find_ambiguous_models(origins: Collection[PhotoOrigin]) -> set[str]:
    """Return the camera models whose pictures neither all have a serial number nor all have an artist."""
    origins_by_model = defaultdict(list)
    for origin in origins:
        if origin.camera_model:
            origins_by_model[origin.camera_model].append(origin)
    return {
        model
        for model, group in origins_by_model.items()
        if not all(origin.camera_serial for origin in group) and not all(origin.artist for origin in group)
    }


def _normalise_artist(artist: str) -> str:
    """Return a key that is equal for `Ann Lee` and `© 2019 LEE, Ann`."""
    return " ".join(sorted(map(normalise_name, re.findall(r"[^\W_]+", _COPYRIGHT_NOTICE_PATTERN.sub(" ", artist)))))
