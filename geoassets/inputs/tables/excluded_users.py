"""Read the `excluded_users` input, which lists the users whose rows are dropped from every other input."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from geoassets.common.encoding import hash_strings
from geoassets.common.output import StepOutput
from geoassets.config.inputs import ExcludedUserFileSettings
from geoassets.inputs.formats.reader import read_rows
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.parsing.values import clean_ids
from geoassets.inputs.tables.layouts import EXCLUDED_USERS_LAYOUT
from geoassets.inputs.tables.unused_columns import add_unused_columns


def read_excluded_users(
    city_directory: Path, file_names: Iterable[str], settings: ExcludedUserFileSettings
) -> StepOutput:
    """Return the hashes of the listed ids. Every file must be readable, backups too, or a user could be missed."""
    user_ids = [pl.Series(dtype=pl.String)]
    files = [read_rows(city_directory, file_name, EXCLUDED_USERS_LAYOUT, settings) for file_name in file_names]
    for rows in files:
        rows.raise_on_rejects()
        clean_ids(rows, "user_id")
        user_ids.append(rows.frame["user_id"].drop_nulls())
    table = pl.DataFrame({"user_hash": np.unique(_hash_user_ids(pl.concat(user_ids)))})
    return add_unused_columns(StepOutput(table), files)


def _hash_user_ids(user_ids: pl.Series) -> np.ndarray:
    """Return a hash per id that ignores case, Unicode form and leading zeros, which typing or spreadsheets alter."""
    return hash_strings(user_ids.str.normalize("NFC").str.to_lowercase().str.replace(r"^0+(\d+)$", "$1"))


@dataclass(frozen=True)
class ExcludedUserFilter:
    """The set of excluded users, stored as hashes of their ids."""

    hashes: frozenset[int] = frozenset()

    @classmethod
    def from_table(cls, table: pl.DataFrame) -> "ExcludedUserFilter":
        """Return the users of an `excluded_users` table."""
        return cls(frozenset(table["user_hash"]))

    def contains(self, user_ids: pl.Series) -> pl.Series:
        """Return whether each id is excluded."""
        distinct_ids = user_ids.drop_nulls().unique() if self.hashes else user_ids.clear()
        excluded_ids = distinct_ids.filter(np.isin(_hash_user_ids(distinct_ids), list(self.hashes)))
        return user_ids.is_in(excluded_ids.implode()).fill_null(False)

    def contains_any(self, user_ids: Iterable[str | None]) -> bool:
        """Return whether at least one of the ids is excluded."""
        return bool(self.hashes) and self.contains(pl.Series(list(user_ids), dtype=pl.String)).any()

    def drop_rows(self, rows: FileRows) -> None:
        """Drop the rows whose `user_id` is excluded."""
        if not self.hashes:
            return
        is_excluded = self.contains(rows.frame["user_id"])
        if "is_user_inferred" in rows.frame:  # `infer_users` assigns and filters the users of those rows.
            is_excluded &= ~rows.frame["is_user_inferred"]
        rows.exclude_rows(is_excluded)


NO_EXCLUSIONS = ExcludedUserFilter()
