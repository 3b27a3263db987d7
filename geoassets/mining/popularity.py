"""Compute each place's popularity and stay durations among non-residents."""

import polars as pl

from geoassets.mining.residents import add_user_kinds

_RESIDENT_WEIGHT = 0.1
"""A resident's weight relative to a visitor's. It is positive, so that a city with few visitors still has a ranking."""
_MIN_LINGERING_PHOTO_COUNT = 3


def compute_visitor_statistics(
    places: pl.DataFrame, visits: pl.DataFrame, photo_months: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Return a row of statistics for each of `places`, in order.

    `people` counts all users, and `visitors` counts them with residents weighted by `_RESIDENT_WEIGHT`. `lingering` is
    the weighted fraction who took at least `_MIN_LINGERING_PHOTO_COUNT` photos in one visit. `stays`, `median_stay`
    and `short_stay` are the count, median and lower quartile in minutes of the stays of positive duration. Residents'
    stays count only at places without other users.
    """
    visit_minutes = (pl.col("left_at") - pl.col("arrived_at")).dt.total_seconds() / 60
    user_statistics = (
        add_user_kinds(visits.lazy(), photo_months)
        .with_columns(
            is_resident=pl.col("user_kind") == "resident",
            minutes=pl.when(pl.col("has_time") & (visit_minutes > 0)).then(visit_minutes),
        )
        .group_by("poi_id", "user_id", "is_resident")
        .agg(pl.col("minutes").median(), lingers=pl.col("photo_count").max() >= _MIN_LINGERING_PHOTO_COUNT)
    )
    is_visitor = ~pl.col("is_resident")

    def count_weighted_users(is_counted: pl.Expr) -> pl.Expr:
        return (is_counted & is_visitor).sum() + _RESIDENT_WEIGHT * (is_counted & ~is_visitor).sum()

    stay_minutes = pl.col("minutes").filter(is_visitor | ~is_visitor.any()).drop_nulls()
    place_statistics = user_statistics.group_by("poi_id").agg(
        people=pl.len(),
        visitors=count_weighted_users(pl.lit(True)),
        lingering=count_weighted_users(pl.col("lingers")) / count_weighted_users(pl.lit(True)),
        stays=stay_minutes.len(),
        median_stay=stay_minutes.median(),
        short_stay=stay_minutes.quantile(0.25, "lower"),
    )
    return (
        places.select("poi_id")
        .join(place_statistics.collect(), on="poi_id", how="left", maintain_order="left")
        .fill_null(0)
    )
