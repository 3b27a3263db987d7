"""Atomic file writes, so that neither a concurrent reader nor a crash sees a partial file."""

import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from geoassets.common.errors import convert_file_errors


def fsync_path(path: Path) -> None:
    """Flush the file or directory `path` to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def create_writable_directory(directory: Path) -> None:
    """Create `directory` if it is missing. Raise `FileAccessError` unless files can be created in it."""
    with convert_file_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()


@contextmanager
def reserve_temporary_path(directory: Path) -> Iterator[Path]:
    """Yield an unused hidden path in `directory`, and delete it on exit unless it has been renamed.

    A disk or permission error is raised as `FileAccessError`.
    """
    with convert_file_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        temporary_path = directory / f".draft-{uuid.uuid4().hex}"
        try:
            yield temporary_path
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which atomically replaces `path` if the block succeeds."""
    with reserve_temporary_path(path.parent) as temporary_path:
        yield temporary_path
        fsync_path(temporary_path)
        temporary_path.replace(path)


def read_json(path: Path) -> Any:
    """Return the parsed JSON in `path`, or None if it is missing or corrupt. Use it for regenerable files only."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def write_text_atomically(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
