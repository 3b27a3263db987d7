"""Truncated SHA-256 hashes of values and files."""

import hashlib
import json
import os
from pathlib import Path


def hash_values(*values: object) -> str:
    """Return a hash of the JSON-serialisable `values`, as 32 hexadecimal digits."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def hash_file(path: Path) -> str:
    """Return a hash of the content of `path`, as 32 hexadecimal digits."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def format_stat_signature(file_stat: os.stat_result) -> str:
    """Return a file's size, timestamps and inode as one string. While it is unchanged, a cached hash is valid."""
    return f"{file_stat.st_size}:{file_stat.st_mtime_ns}:{file_stat.st_ctime_ns}:{file_stat.st_ino}"


def parse_file_size(stat_signature: str) -> int:
    """Return the size in bytes from a result of `format_stat_signature`."""
    return int(stat_signature.partition(":")[0])
