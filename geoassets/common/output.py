"""Types for the inputs and outputs of a pipeline step, other than a plain table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Protocol, get_args

import numpy as np
import polars as pl

UpstreamRejects = Annotated[pl.DataFrame, "rejects"]
"""The annotation of a step parameter that receives an upstream step's `StepOutput.rejects` instead of its table."""


class ColumnSelection(tuple[str, ...]):
    """A column selection, used as `Annotated[pl.DataFrame, ColumnSelection(...)]` on a step parameter.

    Changes to the other columns do not make the step stale.
    """

    def __new__(cls, *names: str) -> "ColumnSelection":
        return super().__new__(cls, names)

    @classmethod
    def from_annotation(cls, annotation: Any) -> "ColumnSelection | None":
        """Return the `ColumnSelection` in the metadata of `annotation`, or None."""
        return next((metadata for metadata in get_args(annotation) if isinstance(metadata, cls)), None)


@dataclass(frozen=True)
class StepOutput:
    """A step's table with its side outputs. Only the table is published."""

    table: pl.DataFrame
    rejects: pl.DataFrame | None = None
    """The input file rows that the step rejected, with the schema of the `rejected_rows` table."""
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    """A model's numeric weights, stored as safetensors."""
    warnings: Mapping[str, str | None] = field(default_factory=dict)
    """The failure message of each data check by name, or None if the check passed."""
    notes: tuple[str, ...] = ()
    """Messages that the commands `refresh` and `status` print as needing attention."""
    details: tuple[str, ...] = ()
    """Messages that those commands print for information only."""
    markdown_metadata: Mapping[str, str] = field(default_factory=dict)
    """Markdown by title, shown as the asset's metadata in the Dagster UI."""
    retry_reason: str | None = None
    """Why `table` is incomplete, such as a service outage. `table` is published, and the next refresh recomputes it."""
    watched_paths: tuple[Path, ...] = ()
    """Files outside the city directory whose modification makes the result stale."""
    expires_at: float | None = None
    """The Unix time from which a refresh recomputes the result, such as a service's cached response."""


class CityTables(Protocol):
    """Read access to one city's materialized tables, by name."""

    def read_table(self, name: str) -> pl.DataFrame: ...

    def scan_table(self, name: str) -> pl.LazyFrame: ...

    def read_output(self, name: str) -> StepOutput: ...
