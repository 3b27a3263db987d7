"""Segment each user's photos and check-ins into trajectories of stops."""

import polars as pl

from geoassets.mining.observations import Observations, differs_from_previous, has_valid_date, make_hour_duration
from geoassets.schemas.mining import TrajectoryStops


def mine_trajectory_stops(observations: Observations, max_gap_hours: float) -> pl.DataFrame:
    """Return the `trajectory_stops` table.

    Rows that have a trajectory id, in the column `trip`, keep it. The others need a time of day, and are split at
    gaps longer than `max_gap_hours`.
    """
    frame = observations.frame.drop("is_check_in").with_columns(left_at=pl.coalesce("left_at", "arrived_at"))
    rows_with_trip_id = frame.drop_nulls("trip").with_columns(pl.col("trip").cast(pl.String))
    rows_to_segment = frame.filter(pl.col("trip").is_null() & pl.col("has_time")).sort("user", "time_order", "row")
    latest_left_at = pl.col("left_at").cum_max().over("user").shift()
    starts_trip = differs_from_previous("user") | (
        pl.col("arrived_at") - latest_left_at > make_hour_duration(max_gap_hours)
    )
    mined_stops = _aggregate_stops(rows_to_segment.with_columns(trip=starts_trip.fill_null(True).cum_sum()))
    mined_id_prefix = "mined-" if rows_with_trip_id.height else ""
    trip = pl.col("trip")
    # Some files number each user's trips from 1.
    has_per_user_trip_ids = rows_with_trip_id.select(trip.n_unique() < pl.struct("user", "trip").n_unique()).item()
    stops = [
        observations.decode_ids(_aggregate_stops(rows_with_trip_id)).with_columns(
            trajectory_id=pl.format("{}/{}", "user_id", trip) if has_per_user_trip_ids else trip
        ),
        observations.decode_ids(mined_stops).with_columns(trajectory_id=mined_id_prefix + trip.cast(pl.String)),
    ]
    return pl.concat(part.select(TrajectoryStops.column_names()) for part in stops)


def _aggregate_stops(observations: pl.DataFrame) -> pl.DataFrame:
    """Return one stop per trip and place, from its first photo to its last. Input order breaks ties in arrival."""
    return (
        observations.sort("user", "trip", "time_order", "row")
        .group_by("user", "trip", "place", maintain_order=True)
        .agg(pl.col("arrived_at").first(), pl.col("left_at").max(), pl.col("photo_count").sum())
        .with_columns(compute_stop_positions("user", "trip"))
    )


def compute_stop_positions(*trajectory_key: str) -> pl.Expr:
    """Return each stop's `position` from 1, for rows in which the stops of a trajectory are consecutive."""
    row = pl.int_range(pl.len(), dtype=pl.Int32)
    return (row + 1 - pl.when(differs_from_previous(*trajectory_key)).then(row).forward_fill()).alias("position")


def summarise_trajectories(stops: pl.DataFrame) -> pl.DataFrame:
    """Return a row per trajectory, for `stops` in which those of each trajectory are consecutive."""
    return (
        stops.group_by(number=(pl.col("position") == 1).cum_sum().set_sorted(), maintain_order=True)
        .agg(
            pl.col("trajectory_id", "user_id").first(),
            started_at=pl.col("arrived_at").first(ignore_nulls=True),
            ended_at=pl.col("left_at").max(),
            stop_count=pl.len(),
        )
        .drop("number")
        .with_columns(has_valid_date=has_valid_date("started_at"))
    )
