"""Failing a city whose input files have disappeared, since publishing without them would erase or expose data."""

import re
import shlex
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from geoassets.common.errors import UserError
from geoassets.pipeline.step import Step
from geoassets.storage.recovery import read_published_rows
from geoassets.storage.store import CityStore


class _RemovalGuard(NamedTuple):
    """The limit on what one source table may lose when input files are removed."""

    key_column: str
    """The column whose distinct values are counted."""
    plural_noun: str
    """What the error message calls those values."""
    max_lost_fraction: float
    """The fraction of the published values that may be lost with a removed file."""
    row_filter: pl.Expr = pl.lit(True)


_IS_WITHHOLDING_EDIT = pl.col("hidden") | pl.col("category").str.contains("(?i)home")
_GUARDS = {
    "photos": _RemovalGuard("user_id", "users", 0.2),
    "check_ins": _RemovalGuard("user_id", "users", 0.2),
    "listed_pois": _RemovalGuard("poi_id", "listed places", 0.2),
    "place_edits": _RemovalGuard("poi_id", "edits that withhold a place", 0, _IS_WITHHOLDING_EDIT),
    "excluded_users": _RemovalGuard("user_hash", "exclusions", 0),
}


def check_removed_files(store: CityStore, step: Step, file_names: Collection[str], table: pl.DataFrame) -> None:
    """Raise `UserError` if input files were removed, and more published keys are lost than `_GUARDS` allows.

    `table` is the new output of `step`, and `file_names` lists all of the city's input files. Deleting rows from a file
    needs no confirmation, and neither does removing one user's files.
    """
    guard = _GUARDS.get(step.name)
    record = store.read_records("manifest").get(step.name)
    if guard is None or step.files is None or record is None or not record.rows:
        return
    missing_files = [
        name for name in store.read_hashes_by_file() if step.files.matches(name) and name not in file_names
    ]
    has_all_files = not missing_files and any(map(step.files.matches, file_names))
    if has_all_files or (published_rows := read_published_rows(store, step.name)) is None:
        return
    published_keys, current_keys = (
        rows.filter(guard.row_filter)[guard.key_column].unique() for rows in (published_rows, table)
    )
    lost_count = int((~published_keys.is_in(current_keys.implode())).sum())
    max_lost_count = (
        max(1, guard.max_lost_fraction * len(published_keys)) if guard.max_lost_fraction and table.height else 0
    )
    if lost_count > max_lost_count:
        # The name of a file in a subdirectory may be a user id, so it is masked.
        masked_names = list(dict.fromkeys(re.sub("/.*", "/…", name) for name in missing_files))
        displayed_names = masked_names or [f"the {step.files.name} files"]
        raise UserError(
            f"Restore {', '.join(displayed_names[:3])}, or confirm the removal with "
            f"`geoassets refresh {shlex.quote(store.city)} --accept-removal`. "
            f"The city would lose {lost_count:,} of its {len(published_keys):,} {guard.plural_noun}, "
            "so its last publication is kept."
        )
