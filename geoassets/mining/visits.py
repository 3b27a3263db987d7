"""Merge photos and check-ins into visits."""

import polars as pl

from geoassets.mining.observations import Observations, differs_from_previous, has_valid_date, make_hour_duration
from geoassets.schemas.mining import Visits


def merge_into_visits(observations: Observations, max_gap_hours: float) -> pl.DataFrame:
    """Return the `visits` table.

    A user's photos at a place form one visit until a gap longer than `max_gap_hours`; photos with only a date form one
    visit per day. A row with `left_at` and a time of day is a separate visit, as is an undated check-in. Undated photos
    form one visit per user and place.
    """
    arrived_at = pl.col("arrived_at")
    is_standalone = (pl.col("left_at").is_not_null() & pl.col("has_time")) | (
        arrived_at.is_null() & pl.col("is_check_in")
    )
    exceeds_max_gap = (
        pl.when("has_time")
        .then(arrived_at.diff() > make_hour_duration(max_gap_hours))
        .otherwise(differs_from_previous("arrived_at"))
    )
    starts_visit = (
        differs_from_previous("user", "place", "has_time", "stands_alone") | pl.col("stands_alone") | exceeds_max_gap
    )
    sorted_observations = (
        observations.frame.drop("trip")
        .with_columns(stands_alone=is_standalone)
        .sort("user", "place", "has_time", "stands_alone", "time_order", "row")
        .with_columns(starts=starts_visit.fill_null(True), left_at=pl.coalesce("left_at", "arrived_at"))
    )
    visit_start = pl.when("starts").then(arrived_at).forward_fill()
    # Integer microseconds from the visit's start sum exactly, in any order.
    midpoint_offset_us = ((arrived_at - visit_start) + (pl.col("left_at") - visit_start)).dt.total_microseconds() // 2
    visits = (
        sorted_observations.with_columns(visit=pl.col("starts").cum_sum().set_sorted(), middle=midpoint_offset_us)
        .group_by("visit")
        .agg(
            pl.col("user", "place", "has_time", "arrived_at", "time_order", "row").first(),
            pl.col("left_at").max(),
            pl.col("photo_count").sum(),
            middle=(pl.col("middle").sum() // pl.len()).clip(lower_bound=0),
        )
        .sort("user", "time_order", "row")
        .with_columns(
            visit_id=pl.int_range(pl.len()),
            visited_at=arrived_at + pl.duration(microseconds="middle"),
            has_valid_date=has_valid_date("arrived_at"),
        )
    )
    return observations.decode_ids(visits).select(Visits.column_names())
