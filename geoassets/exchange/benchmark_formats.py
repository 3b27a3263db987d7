"""Export a city in the formats of Lim et al. (IJCAI 2015) and of Chen, Ong and Xie (CIKM 2016)."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import numpy as np
import polars as pl

from geoassets.common.geo import compute_pairwise_km
from geoassets.common.spreadsheets import write_frame_csv
from geoassets.exchange.numbering import map_ids_to_integers, replace_ids
from geoassets.itineraries.trips import MAX_DENSE_POIS
from geoassets.mining.edits import remap_merged_ids


def _localise_times(column: str, time_zone: str) -> pl.Expr:
    return pl.col(column).dt.replace_time_zone(time_zone, ambiguous="earliest", non_existent="null")


def to_epoch_seconds(column: str, time_zone: str) -> pl.Expr:
    """Convert the local times `column` in `time_zone` to Unix seconds.

    A time in a daylight saving time (DST) gap becomes the last second before the gap.
    """
    previous_second = pl.col(column).dt.truncate("1h") - pl.duration(seconds=1)
    fallback = previous_second.dt.replace_time_zone(time_zone, ambiguous="earliest", non_existent="null")
    return pl.coalesce(_localise_times(column, time_zone), fallback).dt.epoch("s")


class BenchmarkFormatWriter:
    """A writer of Lim's and Chen's formats, which can represent only the stops of trajectories with timestamps."""

    def __init__(self, read_table: Callable[[str], pl.DataFrame], zone: str) -> None:
        """Load the stops and POIs with `read_table`, whose trajectory ids must be integers. `zone` is a time zone."""
        self.read_table = read_table
        self.zone = zone
        self.stops = read_table("trajectory_stops").drop_nulls("arrived_at")
        pois = read_table("pois")
        self.integer_poi_ids = map_ids_to_integers(pois["poi_id"])
        self.id_columns = {
            "userID": pl.col("user_id"),
            "trajID": pl.col("trajectory_id").cast(pl.Int64),
            "poiID": replace_ids("poi_id", self.integer_poi_ids).cast(pl.Int64),
        }
        photo_counts = self.stops.group_by("poi_id").agg(photos=pl.col("photo_count").sum())
        self.pois = pois.join(photo_counts, on="poi_id", how="left", maintain_order="left").with_columns(
            pl.col("photos").fill_null(0), pl.col("category").fill_null("Other")
        )

    def count_dst_gap_stops(self) -> int:
        """Return the number of stops that begin or end in a DST gap of the time zone."""
        is_in_dst_gap = (
            _localise_times("arrived_at", self.zone).is_null() | _localise_times("left_at", self.zone).is_null()
        )
        return self.stops.filter(is_in_dst_gap).height

    def write_chen(self, directory: Path, city_name: str) -> None:
        """Write Chen's `traj-*.csv` and `poi-*.csv` files to `directory`."""
        start, end = to_epoch_seconds("arrived_at", self.zone), to_epoch_seconds("left_at", self.zone)
        stops = self.stops.select(
            **self.id_columns,
            startTime=start,
            endTime=end,
            **{"#photo": "photo_count"},
            trajLen=pl.len().over("trajectory_id"),
            poiDuration=end - start,
        )
        write_frame_csv(stops, directory / f"traj-{city_name}.csv")
        places = self.pois.select(poiID=self.id_columns["poiID"], poiCat="category", poiLon="lon", poiLat="lat")
        write_frame_csv(places, directory / f"poi-{city_name}.csv")

    def write_lim(self, directory: Path, city_name: str) -> None:
        """Write Lim's `userVisits-*.csv`, `POI-*.csv` and `costProfCat-*.csv` files to `directory`."""
        photos = self._build_photo_rows().join(
            self.pois.select("poi_id", "category", "photos"), on="poi_id", maintain_order="left"
        )
        has_photo_ids = not photos["photo_id"].has_nulls()
        visits = photos.select(
            photoID=pl.col("photo_id") if has_photo_ids else pl.int_range(1, pl.len() + 1),
            userID=self.id_columns["userID"],
            dateTaken=to_epoch_seconds("time", self.zone),
            poiID=self.id_columns["poiID"],
            poiTheme="category",
            poiFreq="photos",
            seqID=self.id_columns["trajID"],
        )
        write_frame_csv(visits, directory / f"userVisits-{city_name}.csv", separator=";", quote_style="non_numeric")
        encoded_names = pl.Series(
            [quote(text.replace("_", " ").replace(" ", "_"), safe="()'") for text in self.pois["name"]], dtype=pl.String
        )
        places = self.pois.select(
            poiID=self.id_columns["poiID"],
            poiName=encoded_names.str.replace("^-", "%2D"),
            lat="lat",
            long="lon",
            theme="category",
        )
        write_frame_csv(places, directory / f"POI-{city_name}.csv", separator=";")
        is_most_photographed = pl.col("photos").rank("ordinal", descending=True) <= MAX_DENSE_POIS
        visited_pois = self.pois.filter(pl.col("photos") > 0, is_most_photographed).with_columns(
            poiID=self.id_columns["poiID"]
        )
        origins, destinations = np.nonzero(~np.eye(visited_pois.height, dtype=bool))
        distances_metres = (
            1000
            * compute_pairwise_km(visited_pois["lat"].to_numpy(), visited_pois["lon"].to_numpy())[origins, destinations]
        )
        costs = visited_pois[destinations].select(
            visited_pois["poiID"].gather(origins).alias("from"),
            to="poiID",
            cost=pl.Series(distances_metres, nan_to_null=True),
            profit="photos",
            category="category",
        )
        write_frame_csv(costs, directory / f"costProfCat-{city_name}POI-all.csv", separator=";", quote_style="always")

    def _build_photo_rows(self) -> pl.DataFrame:
        """Return a row per photo. The photos of a check-in are spaced evenly between its start and end."""
        photos, photo_pois = self.read_table("photos"), self.read_table("photo_pois")
        photo_rows = photos[photo_pois["photo_index"]].select(
            "user_id", "photo_id", "has_time", photo_pois["poi_id"], time="taken_at"
        )
        duration_seconds = (pl.col("left_at") - pl.col("arrived_at")).dt.total_seconds().fill_null(0)
        photo_count = pl.max_horizontal("photo_count", 1 + (duration_seconds > 0))
        check_in_rows = (
            remap_merged_ids(self.read_table("check_ins"), self.read_table("pois"))
            .with_columns(count=photo_count, turn=pl.int_ranges(photo_count))
            .explode("turn")
            .with_columns(
                time=pl.col("arrived_at")
                + pl.duration(seconds=duration_seconds * pl.col("turn") // (pl.col("count") - 1).clip(1))
            )
            .with_columns(
                has_time=pl.col("has_time") | pl.col("trajectory_id").is_not_null(),
                photo_id=pl.when(pl.col("count") == 1).then("photo_id"),
            )
        )
        rows = pl.concat([photo_rows, check_in_rows.select(photo_rows.columns)]).filter("has_time").drop_nulls("time")
        stops = self.stops.with_row_index("stop").select("stop", "user_id", "poi_id", "trajectory_id", "arrived_at")
        return (
            rows.sort("time", maintain_order=True)
            .join_asof(
                stops.sort("arrived_at", maintain_order=True),
                left_on="time",
                right_on="arrived_at",
                by=["user_id", "poi_id"],
                check_sortedness=False,
            )
            .drop_nulls("stop")
            .sort(pl.col("stop").min().over("trajectory_id"), "time", "stop", maintain_order=True)
        )
