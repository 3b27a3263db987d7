"""Classify users as residents or visitors, consistently with the SQL view `user_kinds`."""

import polars as pl

from geoassets.mining.observations import has_valid_date

MIN_RESIDENT_MONTHS = 3
"""A user who is active in at least this many distinct calendar months is a resident."""


def select_user_months(rows: pl.LazyFrame, time_column: str) -> pl.LazyFrame:
    """Return the distinct pairs of `user_id` and calendar `month` among the `rows` with a valid `time_column`."""
    return (
        rows.filter(has_valid_date(time_column))
        .select("user_id", month=pl.col(time_column).dt.date().dt.truncate("1mo"))
        .unique()
    )


def select_active_months(visits: pl.LazyFrame, photo_months: pl.DataFrame | None) -> pl.LazyFrame:
    """Return the months in which each user made a visit or took a photo anywhere."""
    months = select_user_months(visits.filter("has_valid_date"), "visited_at")
    return (
        months if photo_months is None or photo_months.is_empty() else pl.concat([months, photo_months.lazy()]).unique()
    )


def add_user_kinds(visits: pl.LazyFrame, photo_months: pl.DataFrame | None) -> pl.LazyFrame:
    """Return `visits` with the column `user_kind`: resident, visitor or, for a user without dates, unknown."""
    kind = pl.when(pl.len() >= MIN_RESIDENT_MONTHS).then(pl.lit("resident")).otherwise(pl.lit("visitor"))
    kinds = select_active_months(visits, photo_months).group_by("user_id").agg(user_kind=kind)
    return visits.join(kinds, on="user_id", how="left", maintain_order="left").with_columns(
        pl.col("user_kind").fill_null("unknown")
    )
