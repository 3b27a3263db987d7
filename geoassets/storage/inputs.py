"""Listing a city's input files and detecting changes to them."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from geoassets.common.errors import UserError
from geoassets.common.hashes import format_stat_signature, hash_file, hash_values, parse_file_size

_IGNORED_PREFIXES = (".", "~$", "__MACOSX")
_IGNORED_SUFFIXES = ("thumbs.db", "desktop.ini", ":zone.identifier")
_TEMPORARY_SUFFIXES = ("~", ".tmp", ".bak", ".part", ".crdownload")
# The coarsest timestamp resolution of any file system. A file that was changed within this interval could
# change again and keep its stat signature.
_TIMESTAMP_RESOLUTION_SECONDS = 2
_LINE_FORMAT_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
_MIN_PARTIAL_WRITE_BYTES = 4096
"""A smaller file is written in one call, so it is either empty or complete."""


class CityFiles:
    """A listing of a city's input files at one point in time.

    A file's content hash is computed on demand, and cached until its `format_stat_signature` changes.
    `hash_cache` is the result of an earlier listing's `to_hash_cache`.
    """

    def __init__(self, directory: Path, hash_cache: dict[str, list[str]] | None = None) -> None:
        self.directory = directory
        self.stat_signatures: dict[str, str] = {}
        """The stat signature of each file, by path relative to `directory`."""
        self.skipped_files: list[str] = []
        """The names of backup files and of files that are still being written."""
        self.changed_at = 0.0
        """The latest ctime of any listed file or directory, in Unix time."""
        self._stable_names: set[str] = set()
        self._scan_directory(str(directory), "", frozenset())
        self._previous_cache = hash_cache or {}
        self._hash_cache = {
            name: cache_entry
            for name, cache_entry in self._previous_cache.items()
            if self.stat_signatures.get(name) == cache_entry[0]
        }

    def _scan_directory(self, directory: str, prefix: str, ancestor_ids: frozenset[tuple[int, int]]) -> None:
        file_stat = Path(directory).stat()
        if (directory_id := (file_stat.st_dev, file_stat.st_ino)) in ancestor_ids:
            return
        self.changed_at = max(self.changed_at, file_stat.st_ctime)
        for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
            if entry.name.startswith(_IGNORED_PREFIXES) or entry.name.lower().endswith(_IGNORED_SUFFIXES):
                continue
            name = prefix + entry.name
            if entry.name.lower().endswith(_TEMPORARY_SUFFIXES):
                self.skipped_files.append(name)
            elif entry.is_dir():
                self._scan_directory(entry.path, name + "/", ancestor_ids | {directory_id})
            elif entry.is_file():
                file_stat = entry.stat()
                self.stat_signatures[name] = format_stat_signature(file_stat)
                self.changed_at = max(self.changed_at, file_stat.st_ctime)
                if file_stat.st_ctime < time.time() - _TIMESTAMP_RESOLUTION_SECONDS:
                    self._stable_names.add(name)
            elif entry.is_symlink():
                raise UserError(f"{name} is a broken symbolic link. Fix or remove the link.")

    @property
    def signature(self) -> str:
        """A hash that changes whenever a file is added, removed or modified."""
        return hash_values(self.stat_signatures)

    def has_truncated_file(self) -> bool:
        """Return whether a text file has shrunk since `hash_cache`, and is empty or ends within a line."""
        for name, (previous_signature, _) in self._previous_cache.items():
            if previous_signature and name in self.stat_signatures and name.lower().endswith(_LINE_FORMAT_SUFFIXES):
                size = parse_file_size(self.stat_signatures[name])
                if size < parse_file_size(previous_signature) and _is_partial_write(self.directory / name, size):
                    return True
        return False

    def compute_content_hashes(self, is_selected: Callable[[str], bool]) -> dict[str, str]:
        """Return the content hash, by name, of each file whose name satisfies `is_selected`."""
        names = [name for name in self.stat_signatures if is_selected(name)]
        for name in names:
            if name not in self._hash_cache:
                self._hash_cache[name] = [self.stat_signatures[name], hash_file(self.directory / name)]
        return {name: self._hash_cache[name][1] for name in names}

    def to_hash_cache(self) -> dict[str, list[str]]:
        """Return `[stat signature, content hash]` for each hashed file.

        The signature is empty if the file changed within `_TIMESTAMP_RESOLUTION_SECONDS` of the listing.
        """
        return {
            name: [stat_signature if name in self._stable_names else "", content_hash]
            for name, (stat_signature, content_hash) in self._hash_cache.items()
        }


def _is_partial_write(path: Path, size: int) -> bool:
    """Return whether the text file at `path`, of `size` bytes, is empty or was cut within a line."""
    if size < _MIN_PARTIAL_WRITE_BYTES:
        return size == 0
    with path.open("rb") as file:
        file.seek(size - 2)
        return not file.read(2).rstrip(b"\0").endswith((b"\n", b"\r"))  # UTF-16 adds a zero byte.
