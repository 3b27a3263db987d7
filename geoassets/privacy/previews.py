"""Which rows of a table the Dagster UI may preview."""

from collections.abc import Sequence

import polars as pl

from geoassets.privacy.counts import MIN_USER_COUNT
from geoassets.privacy.places import IS_WITHHELD, is_place_column, list_withheld_ids, remove_withheld_rows
from geoassets.schemas.mining import UnlistedPlaces
from geoassets.schemas.table import Table

_PERSONAL_COLUMNS = {"user_id", "user_hash", "id", "photo_id", "trajectory_id", "line", "word"}
"""A table with one of these columns is never previewed. A table with `line` has a rejection reason that may quote the
input, and a `word` may be a tag that only two users applied, at a private home.
"""


def select_preview_rows(
    schema: type[Table], rows: pl.LazyFrame, place_tables: Sequence[pl.LazyFrame]
) -> pl.LazyFrame | None:
    """Return the public `rows` of a table, or None if any row may describe a person or a withheld place.

    `place_tables` holds whichever of `pois` and `new_pois` the table was computed from. It is empty for a table
    upstream of both, for which the withheld places are not yet known.
    """
    columns = set(schema.column_names())
    if columns & _PERSONAL_COLUMNS:
        return None
    if "withheld_reason" in columns:
        return rows.remove(IS_WITHHELD)
    if schema is UnlistedPlaces:
        is_home = pl.col("category").eq_missing("home") & pl.col("osm_id").is_null()
        return rows.remove(is_home | (pl.col("users") < MIN_USER_COUNT))
    if not any(map(is_place_column, columns)):
        return rows
    if not place_tables:
        return None
    return remove_withheld_rows(
        rows, list_withheld_ids(*(table.filter(IS_WITHHELD).collect() for table in place_tables))
    )
