"""Format rejections as text for `rejected_rows` and for messages to the user."""

from collections.abc import Mapping

import polars as pl

from geoassets.common.reason_codes import ReasonCode

_MAX_LISTED_ITEMS = 12
_IS_UNREAD_FILE = pl.col("reason_code") == ReasonCode.FILE_NOT_READ
_IS_DROPPED_VALUE = pl.col("reason_code") == ReasonCode.VALUE_DROPPED


def add_scope_to_reasons(rejects: pl.DataFrame) -> pl.DataFrame:
    """Return `rejects` with a `reason` that also says if a whole file or a single value was rejected, and not a row."""
    reason = pl.col("reason")
    scoped_reason = (
        pl.when(_IS_UNREAD_FILE)
        .then("not read: " + reason)
        .when(_IS_DROPPED_VALUE)
        .then(reason + "; the row is kept without it")
    )
    return rejects.with_columns(reason=scoped_reason.otherwise(reason))


def describe_unread_files(reasons: Mapping[str, str]) -> str | None:
    """Return a sentence for each of the `reasons`, which are keyed by file name; None if there are none."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names_by_reason.setdefault(reason, []).append(name)
    sentences = []
    for reason, names in list(names_by_reason.items())[:_MAX_LISTED_ITEMS]:
        overflow_text = f" and {len(names) - _MAX_LISTED_ITEMS:,} more" if len(names) > _MAX_LISTED_ITEMS else ""
        sentences.append(f"Not read, because {reason}: {', '.join(names[:_MAX_LISTED_ITEMS])}{overflow_text}.")
    return " ".join(sentences) or None


def describe_rejected_files(rejects: pl.DataFrame) -> str | None:
    """Return `describe_unread_files` of the whole files among `rejects`."""
    return describe_unread_files(dict(rejects.filter(_IS_UNREAD_FILE).select("file", "reason").iter_rows()))


def describe_dropped_values(rejects: pl.DataFrame) -> tuple[str, ...]:
    """Return a sentence for each `input` with dropped values in `rejects`, which quotes its first dropped value."""
    by_input = rejects.filter(_IS_DROPPED_VALUE).group_by("input", maintain_order=True)
    sentences = []
    for _, file, line, reason, dropped_count in by_input.agg(
        pl.col("file", "line", "reason").first(), pl.len()
    ).iter_rows():
        overflow_text = f" rejected_rows lists {dropped_count - 1:,} more." if dropped_count > 1 else ""
        sentences.append(f"{file}, line {line}: {reason}, so the value is ignored.{overflow_text}")
    return tuple(sentences)
