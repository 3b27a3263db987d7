"""Combine matched photos and check-ins into one table, from which visits and trajectories are mined."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from geoassets.common.encoding import encode_strings

VALID_YEARS = (1971, 2099)
"""Dates outside this range indicate a wrong camera clock. A fixed range keeps results independent of today's date."""
_MICROSECONDS_PER_HOUR = 3_600_000_000
_TIME_ORDER = pl.col("arrived_at").dt.epoch("us") + _MICROSECONDS_PER_HOUR * (
    pl.col("arrived_at").dt.epoch("us") // _MICROSECONDS_PER_HOUR + pl.col("dst_fold")
)
"""A sort key by instant. It leaves room after each local hour, for its repetition when clocks go back."""


@dataclass(frozen=True)
class Observations:
    """Matched photos and check-ins, in input order.

    The `user` and `place` columns of `frame` are indices into the sorted `user_ids` and `poi_ids`, which are faster to
    sort and group than strings. `time_order` sorts the rows by instant, where `arrived_at` is a local time.
    """

    frame: pl.DataFrame
    user_ids: pl.Series
    poi_ids: pl.Series

    @classmethod
    def from_tables(cls, photos: pl.LazyFrame, photo_pois: pl.LazyFrame, check_ins: pl.DataFrame) -> "Observations":
        """Return the observations of the photos in `photo_pois`, followed by `check_ins`."""
        photo_indices = photo_pois.select("photo_index").collect().to_series()

        def concat_column(photo_column: str, check_in_column: str) -> pl.Series:
            return pl.concat(
                [photos.select(photo_column).collect().to_series().gather(photo_indices), check_ins[check_in_column]]
            )

        user_codes, user_ids = encode_strings(concat_column("user_id", "user_id"))
        poi_codes, poi_ids = encode_strings(
            pl.concat([photo_pois.select("poi_id").collect().to_series(), check_ins["poi_id"]])
        )
        frame = pl.DataFrame(
            {
                "user": user_codes,
                "place": poi_codes,
                "arrived_at": concat_column("taken_at", "arrived_at"),
                "dst_fold": concat_column("dst_fold", "dst_fold"),
                "has_time": concat_column("has_time", "has_time"),
                "photo_count": np.append(
                    np.ones(len(photo_indices), dtype=np.int32), check_ins["photo_count"].to_numpy()
                ),
                "is_check_in": np.arange(len(user_codes)) >= len(photo_indices),
            }
        )
        null_fields_for_photos = check_ins.select("left_at", trip=pl.col("trajectory_id").cast(pl.Categorical)).clear(
            len(photo_indices)
        )
        check_in_only_fields = pl.concat(
            [null_fields_for_photos, check_ins.select("left_at", trip=pl.col("trajectory_id").cast(pl.Categorical))]
        )
        frame = frame.hstack(check_in_only_fields).with_columns(time_order=_TIME_ORDER).drop("dst_fold")
        return cls(frame.with_row_index("row"), user_ids, poi_ids)

    def decode_ids(self, table: pl.DataFrame) -> pl.DataFrame:
        """Return `table` with `user_id` and `poi_id` decoded from its `user` and `place` columns."""
        return table.with_columns(
            user_id=self.user_ids.gather(table["user"]), poi_id=self.poi_ids.gather(table["place"])
        )


def has_valid_date(time_column: str) -> pl.Expr:
    """Return an expression for whether `time_column` is non-null and within `VALID_YEARS`."""
    return pl.col(time_column).dt.year().is_between(*VALID_YEARS).fill_null(False)


def differs_from_previous(*columns: str) -> pl.Expr:
    """Return an expression for whether any of `columns` differs from the previous row. Nulls compare equal."""
    return pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in columns)


def make_hour_duration(hour_count: float) -> pl.Expr:
    """Return a duration expression of `hour_count` hours, rounded to seconds."""
    return pl.duration(seconds=round(hour_count * 3600))
