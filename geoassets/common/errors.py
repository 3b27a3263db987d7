"""User-facing errors and warnings."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import Path

from geoassets.common.file_errors import describe_file_error
from geoassets.common.urls import redact_urls


class UserError(ValueError):
    """An error that the user can fix. The message is one line that gives the cause and the remedy."""


class InputFileError(UserError):
    """An input file cannot be read."""

    def __init__(self, file: str, problem: str, hint: str = "", setting_hint: str = "") -> None:
        """Build the message "`file` `problem`.", followed by the hints.

        `hint` says how to fix the file, and `setting_hint` which setting of `city.toml` to change.
        """
        super().__init__(" ".join(filter(None, [f"{file} {problem}.", hint, setting_hint])))
        self.file, self.problem, self.hint = file, problem, hint


class FileAccessError(OSError, UserError):
    """A disk is full, failing or read-only, or a permission is missing."""


class NoEffectWarning(UserWarning):
    """An option that the user gave had no effect."""


_captured_warnings: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def issue_no_effect_warning(message: str, stacklevel: int) -> None:
    """Issue `message` as a `NoEffectWarning`, or record it if `capture_no_effect_warnings` is active."""
    if (messages := _captured_warnings.get()) is None:
        warnings.warn(message, NoEffectWarning, stacklevel=stacklevel + 1)
    else:
        messages.append(message)


@contextmanager
def capture_no_effect_warnings() -> Iterator[list[str]]:
    """Yield a list that collects the messages of `issue_no_effect_warning` within the block.

    Unlike `warnings.catch_warnings`, this is thread-safe, which the server needs.
    """
    messages: list[str] = []
    token = _captured_warnings.set(messages)
    try:
        yield messages
    finally:
        _captured_warnings.reset(token)


def format_suggestions(text: str, candidates: Iterable[str]) -> str:
    """Return " Did you mean …?" with the `candidates` closest to `text`, or "" if none is close."""
    candidates_by_casefold = {name.casefold(): name for name in candidates}
    matches = get_close_matches(text.casefold(), candidates_by_casefold, n=3)
    return f" Did you mean {' or '.join(repr(candidates_by_casefold[name]) for name in matches)}?" if matches else ""


@contextmanager
def convert_file_errors(path: Path) -> Iterator[None]:
    """Raise a disk or permission error in the block as `FileAccessError`, naming `path` if the error names none."""
    try:
        yield
    except Exception as error:
        if message := describe_file_error(error, path):
            raise FileAccessError(message) from None
        raise


def format_error(error: BaseException | str) -> str:
    """Return a one-line, user-facing message for `error`, which is any exception or its text."""
    text = " ".join(str(error).split())
    if isinstance(error, UserError | str):
        return text
    return describe_file_error(error) or f"{type(error).__name__}: {redact_urls(text)}"
