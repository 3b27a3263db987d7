"""The contents of the JSON files that record what is stored for a city."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

ManifestKind = Literal["built", "manifest", "benchmark"]
"""`built` is updated after each step. When all steps have succeeded, its records are committed as `manifest`, which is
published. `benchmark` lists the benchmark's tables."""


@dataclass(frozen=True)
class MaterializationRecord:
    """The stored files and metadata of one asset of one city."""

    fingerprint: dict[str, str]
    """One hash per input of the step, so that the input that changed can be reported."""
    parts: dict[str, str]
    """The file names by part: `table`, and optionally `rejects`, `arrays` and `display`."""
    rows: int
    """The table's row count."""
    warnings: dict[str, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    retry: str | None = None
    """Why the table is incomplete, such as a service outage; None if it is complete."""
    watched: dict[str, str] = field(default_factory=dict)
    """The content hash of each file in `Output.watched_paths`, by path."""
    columns: dict[str, str] = field(default_factory=dict)
    """The hash of each column, if downstream steps depend on individual columns of the table."""
    expires_at: float | None = None
    """The Unix time from which the asset is stale; None if it never expires."""
    details: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RefreshAttempt:
    """A refresh that has not succeeded: it is running, was killed, or failed in `asset` with `error`."""

    asset: str | None = None
    error: str | None = None


def serialize_records(records: Mapping[str, MaterializationRecord]) -> str:
    """Return the JSON text of a manifest with `records`."""
    return json.dumps({name: vars(record) for name, record in records.items()})


def parse_records(text: bytes) -> dict[str, MaterializationRecord] | None:
    """Return the records in the JSON `text` by asset name, or None if it is corrupt."""
    try:
        return {name: MaterializationRecord(**fields) for name, fields in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError):
        return None
