"""Open plain and compressed files, and enforce the limits on decompressed size and row length."""

import io
import json
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from fsspec.compression import compr
from fsspec.utils import infer_compression

from geoassets.common.errors import InputFileError, UserError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_ROW_BYTES = 4 << 20
MAX_COMPRESSION_RATIO = 200
"""The maximum compression ratio of a file that expands beyond `RATIO_CHECK_MIN_BYTES`. A typical ratio is about 10."""
RATIO_CHECK_MIN_BYTES = 256 << 20
_READ_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


def check_decompressed_size(file_name: str, path: Path, decompressed_byte_count: int) -> None:
    """Raise `UserError` if `decompressed_byte_count` exceeds the limit for the compressed file at `path`."""
    if (
        decompressed_byte_count > RATIO_CHECK_MIN_BYTES
        and decompressed_byte_count > MAX_COMPRESSION_RATIO * path.stat().st_size
    ):
        hint = "If it is a valid table, decompress it manually."
        raise UserError(f"{file_name} exceeds the compression ratio limit of {MAX_COMPRESSION_RATIO}:1. {hint}")


def build_row_length_error(file_name: str) -> UserError:
    """Return the error for a row that is longer than `MAX_ROW_BYTES`."""
    hint = "Check for an unclosed quote or missing line breaks."
    return UserError(f"{file_name} has a row that exceeds the limit of {MAX_ROW_BYTES >> 20} MB. {hint}")


class _SizeLimitedStream(io.RawIOBase):
    def __init__(self, file_name: str, path: Path, source: Any) -> None:
        self.file_name = file_name
        self.path = path
        self.source = source
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        byte_count = self.source.readinto(buffer)
        self.bytes_read += byte_count
        check_decompressed_size(self.file_name, self.path, self.bytes_read)
        return int(byte_count)


@contextmanager
def open_bytes(file_name: str, path: Path) -> Iterator["io.BufferedReader[Any]"]:
    """Yield the decompressed byte stream of `path`. A read error becomes a `UserError` that names `file_name`."""
    try:
        with path.open("rb") as file:
            compression = infer_compression(path.name.lower())
            archive_options = {"filename": _get_single_member(file_name, file)} if compression == "zip" else {}
            yield io.BufferedReader(
                _SizeLimitedStream(file_name, path, compr[compression](file, mode="rb", **archive_options))
            )
    except _READ_ERRORS as error:
        raise UserError(f"{file_name} cannot be read ({error}). Copy it again, and check its permissions.") from None


def _get_single_member(file_name: str, file: IO[bytes]) -> str:
    members = [
        entry for entry in zipfile.ZipFile(file).namelist() if not entry.endswith("/") and "__MACOSX" not in entry
    ]
    if len(members) != 1:
        raise UserError(
            f"{file_name} contains {len(members)} files, expected 1. Extract it to a directory of that name."
        )
    return members[0]


@contextmanager
def open_text(
    file_name: str, path: Path, encoding: str | None, section: str, errors: str = "strict"
) -> Iterator[io.TextIOWrapper]:
    """Yield the decoded text stream of `path`, with universal newlines.

    If `encoding` is None, detect UTF-8, UTF-16 or UTF-32. `section` is the `city.toml` table that an error names.
    """
    with open_bytes(file_name, path) as stream:
        try:
            yield io.TextIOWrapper(stream, encoding or json.detect_encoding(stream.peek(4)[:4]), errors)
        except UnicodeError:
            example = "" if encoding else ', such as encoding = "cp1252" or "shift_jis",'
            setting_hint = f"Or set its encoding{example} under [{section}] in city.toml."
            raise InputFileError(
                file_name, f"is not {encoding or 'UTF-8'} text", "Save it as UTF-8.", setting_hint
            ) from None


def read_line(file_name: str, text: io.TextIOBase) -> str:
    """Return the next line of `text`; raise `UserError` if it is longer than `MAX_ROW_BYTES`."""
    if len((line := text.readline(MAX_ROW_BYTES + 1)).encode()) > MAX_ROW_BYTES:
        raise build_row_length_error(file_name)
    return line
