"""Messages for the file system errors that a user can fix: a full or read-only disk, and missing permissions."""

import errno
import os
import re
from pathlib import Path

_PERMISSION_ERRNOS = errno.EACCES, errno.EPERM
_RETRY_HINT = "and try again; the published data is intact."
_MESSAGE_BY_ERRNO = {
    errno.EROFS: "The disk is read-only{location}. Mount it for writing, or choose a path on another disk.",
    errno.ENOSPC: "The disk is full{location}. Free some space " + _RETRY_HINT,
    errno.EDQUOT: "The disk quota is exceeded{location}. Free some space " + _RETRY_HINT,
    errno.EIO: "The disk reported an I/O error{location}. Check the disk " + _RETRY_HINT,
}
_ERRNO_BY_SQLITE_CODE = {10: errno.EIO, 13: errno.ENOSPC}
"""The equivalents of SQLite's primary result codes `SQLITE_IOERR` and `SQLITE_FULL`."""


def describe_file_error(error: BaseException, default_path: Path | None = None) -> str | None:
    """Return one line with the cause, path and remedy of `error`, or None if it is no disk or permission error.

    `default_path` is the path that was being accessed, for errors that name none.
    """
    error_number, file_name = _extract_errno_and_file_name(error)
    path = Path(file_name) if file_name else default_path
    if error_number in _MESSAGE_BY_ERRNO:
        location = f" at {_find_existing_path(path)}" if path else ""
        return _MESSAGE_BY_ERRNO[error_number].format(location=location)
    if error_number in _PERMISSION_ERRNOS and path:
        return _describe_missing_permission(_find_existing_path(path))
    return None


def _extract_errno_and_file_name(error: BaseException) -> tuple[int | None, str | None]:
    """Return the errno and the file name of `error`. Polars and DuckDB give them only in their messages."""
    if isinstance(error, OSError) and error.errno:
        file_name = error.filename2 or error.filename
        return error.errno, os.fsdecode(file_name) if isinstance(file_name, str | bytes | os.PathLike) else None
    if sqlite_code := getattr(getattr(error, "orig", error), "sqlite_errorcode", None):  # SQLAlchemy sets `orig`.
        return _ERRNO_BY_SQLITE_CODE.get(sqlite_code & 0xFF), None
    library = type(error).__module__.partition(".")[0]
    if isinstance(error, OSError) or library == "polars":
        if match := re.search(r"\(os error (\d+)\)(?:: (/.*))?$", str(error), re.MULTILINE):
            return int(match[1]), match[2]
    elif library == "_duckdb":
        errno_by_text = {os.strerror(number): number for number in (*_MESSAGE_BY_ERRNO, *_PERMISSION_ERRNOS)}
        if match := re.search(rf'"([^"]+)": ({"|".join(errno_by_text)})', str(error)):
            return errno_by_text[match[2]], match[1]
    return None, None


def _find_existing_path(path: Path) -> Path:
    """Return `path` or, if it could not be created or reached, its nearest existing ancestor."""
    absolute_path = path.absolute()
    return next(candidate for candidate in (absolute_path, *absolute_path.parents) if os.path.lexists(candidate))


def _describe_missing_permission(path: Path) -> str:
    """Return a message with the permission that is missing for the existing `path`, or for its directory."""
    is_directory = path.is_dir()
    if not os.access(path, os.R_OK | os.X_OK if is_directory else os.R_OK):
        return f"This user has no permission to read {path}. Grant that permission, or run as its owner."
    # Deleting or replacing a file takes permission on its directory.
    is_directory_at_fault = not is_directory and os.access(path, os.W_OK)
    unwritable_path = path.parent if is_directory_at_fault else path
    return f"This user has no permission to write to {unwritable_path}. Grant that permission, or choose another path."
