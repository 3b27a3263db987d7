"""The context of each visit: weekday or weekend, am or pm, season, weather and tags."""

import numpy as np
import polars as pl

from geoassets.common.encoding import encode_strings, find_string_indices
from geoassets.features.context_values import build_calendar_context, get_context_label, is_southern_hemisphere
from geoassets.mining.tags import drop_camera_tags
from geoassets.schemas.features import VisitContexts

_TEMPERATURE_BOUNDS_C = (5, 15, 25)


def build_visit_contexts(
    visits: pl.DataFrame, pois: pl.DataFrame, weather: pl.DataFrame, photos: pl.LazyFrame, photo_pois: pl.LazyFrame
) -> pl.DataFrame:
    """Return the `visit_contexts` table, with one row for each of `visits`."""
    dated_visits = visits.select(
        "visit_id", "user_id", "poi_id", "has_time", time=pl.when("has_valid_date").then("visited_at")
    )
    celsius = pl.col("temperature_c")
    temperature_band = pl.sum_horizontal((celsius >= bound for bound in _TEMPERATURE_BOUNDS_C), ignore_nulls=False)
    return (
        _join_weather(dated_visits, weather)
        .with_columns(**build_calendar_context(pl.col("time"), pl.col("has_time"), is_southern_hemisphere(pois)))
        .join(_collect_visit_tags(visits, photos, photo_pois), on="visit_id", how="left", maintain_order="left")
        .with_columns(temperature=get_context_label(temperature_band, "temperature"), tags=pl.col("tags").fill_null([]))
        .select(VisitContexts.column_names())
    )


def _join_weather(visits: pl.DataFrame, weather: pl.DataFrame) -> pl.DataFrame:
    """Return `visits` with the weather of their hour where it is known, and otherwise of their day."""
    hour, day = pl.col("time").dt.round("1h"), pl.col("time").dt.date()
    modal_sky = pl.col("sky").drop_nulls().mode().sort().first()
    hourly = weather.filter("is_hourly")
    weather_by_hour = hourly.select("temperature_c", "sky", hour=hour).unique("hour", keep="first", maintain_order=True)
    weather_by_day = pl.concat(
        [
            weather.filter(~pl.col("is_hourly")).select(day.alias("day"), "temperature_c", "sky"),
            hourly.group_by(day=day).agg(pl.col("temperature_c").mean().round(6), modal_sky),
        ]
    ).unique("day", keep="first", maintain_order=True)
    return (
        visits.with_columns(hour=pl.when("has_time").then(hour), day=day)
        .join(weather_by_hour, on="hour", how="left", maintain_order="left")
        .join(weather_by_day, on="day", how="left", maintain_order="left", suffix="_of_day")
        .with_columns(pl.coalesce(name, f"{name}_of_day") for name in ("temperature_c", "sky"))
    )


def _collect_visit_tags(visits: pl.DataFrame, photos: pl.LazyFrame, photo_pois: pl.LazyFrame) -> pl.DataFrame:
    """Return the sorted `tags` of each `visit_id`.

    A photo is assigned to its user's latest visit to the same place that started at or before the photo's time.
    """
    tagged_photos = (
        photos.select("user_id", "taken_at", "has_time", "tags")
        .with_columns(photo_index=pl.int_range(pl.len(), dtype=pl.Int32))
        .filter(pl.col("tags").list.len() > 0)
        .join(photo_pois.select("photo_index", "poi_id"), on="photo_index")
        .collect()
    )
    if tagged_photos.is_empty():
        return VisitContexts.create_empty_frame().select("visit_id", "tags")
    user_ids, poi_ids = encode_strings(visits["user_id"])[1], encode_strings(visits["poi_id"])[1]

    def add_join_keys(frame: pl.DataFrame, time_column: str, value_column: str) -> pl.DataFrame:
        pair_index = find_string_indices(frame["user_id"], user_ids).astype(np.int64) * len(
            poi_ids
        ) + find_string_indices(frame["poi_id"], poi_ids)
        timestamp = pl.col(time_column).cast(pl.Int64).fill_null(np.iinfo(np.int64).min)
        return frame.select(value_column, key=pl.Series(pair_index) * 2 + pl.col("has_time"), moment=timestamp).sort(
            "moment", maintain_order=True
        )

    assigned_photos = add_join_keys(tagged_photos, "taken_at", "tags").join_asof(
        add_join_keys(visits, "arrived_at", "visit_id"), on="moment", by="key", check_sortedness=False
    )
    visit_tags = drop_camera_tags(
        assigned_photos.lazy().select("visit_id", tag="tags").explode("tag").unique().collect()
    )
    return visit_tags.group_by("visit_id").agg(tags=pl.col("tag").sort())
