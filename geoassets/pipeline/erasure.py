"""Purging deleted users and newly withheld places from the stored data that a refresh does not recompute."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from geoassets.common.output import StepOutput
from geoassets.pipeline.benchmark_staleness import SPLIT_TABLES
from geoassets.privacy.places import IS_WITHHELD, list_withheld_ids
from geoassets.schemas.benchmark import BenchmarkDayScores, BenchmarkQueryScores, BenchmarkUserScores
from geoassets.storage.records import MaterializationRecord
from geoassets.storage.recovery import read_published_rows
from geoassets.storage.removal import erase_cached_pictures
from geoassets.storage.store import CityStore

_SOURCE_TABLES = ("photos", "check_ins")
PLACE_TABLES = ("pois", "new_pois")


def has_newly_withheld_places(
    store: CityStore, record: MaterializationRecord, previous_records: Mapping[str, MaterializationRecord]
) -> bool:
    """Return whether `record`, of one of `PLACE_TABLES`, withholds a place that is public in `previous_records`.

    `previous_records` are the latest built records, since Dagster also previews those that were never published.
    """
    withheld_ids = list_withheld_ids(store.scan_table(record).filter(IS_WITHHELD).collect())
    if withheld_ids.is_empty():
        return False
    for name in PLACE_TABLES:
        if name in previous_records and store.verify_checksums(previous_records[name], ["table"]):
            places: pl.DataFrame | None = store.scan_table(previous_records[name]).collect()
        else:
            places = read_published_rows(store, name)
        if places is None:
            continue
        # A release without `withheld_reason` previewed all places.
        public_places = places.remove(IS_WITHHELD) if "withheld_reason" in places else places
        if public_places["poi_id"].is_in(withheld_ids.implode()).any():
            return True
    return False


def purge_deleted_users(store: CityStore, records: Mapping[str, MaterializationRecord], started_at: float) -> None:
    """Delete the benchmark scores and cached picture features of the users who are not in `records`.

    Call this before `records` replace the manifest. `started_at` is the Unix start time of the refresh. The benchmark's
    summary tables identify no user, and are kept.
    """
    manifest = store.read_records("manifest")
    if all(name in manifest and manifest[name].parts == records[name].parts for name in _SOURCE_TABLES):
        return
    user_ids = pl.concat(
        store.scan_table(records[name]).select("user_id").unique() for name in _SOURCE_TABLES
    ).collect()["user_id"]
    is_current_user = pl.col("user_id").is_in(user_ids.implode())
    published_tables = (read_published_rows(store, name) for name in _SOURCE_TABLES)
    has_deleted_users = any(
        rows is not None and not rows.select(is_current_user.all()).item() for rows in published_tables
    )
    if benchmark_records := store.read_records("benchmark"):
        user_scores = store.read_asset(benchmark_records[BenchmarkUserScores.get_table_name()])
        has_deleted_users |= not user_scores.select(is_current_user.all()).item()
        if has_deleted_users:
            _purge_scores(store, benchmark_records, is_current_user, store.read_asset(records["trajectory_stops"]))
    if has_deleted_users:
        store.write_erased_at(started_at)
        # An excluded user's files may remain on disk, so the cleanup of removed files would miss their features.
        if (pictures := read_published_rows(store, "pictures")) is not None:
            erase_cached_pictures(store, set(pictures.filter(~is_current_user)["content_hash"]))


def _purge_scores(
    store: CityStore, records: dict[str, MaterializationRecord], is_current_user: pl.Expr, stops: pl.DataFrame
) -> None:
    """Keep in the benchmark `records` only the rows that match `is_current_user`, or whose trip is in `stops`.

    A deletion marks the benchmark as stale, since the scores stay incomplete even if those users return.
    """
    has_deleted_rows = False
    for schema in (BenchmarkUserScores, BenchmarkDayScores, BenchmarkQueryScores):
        if record := records.get(name := schema.get_table_name()):
            scores = store.read_asset(record)
            rows = scores.filter(is_current_user) if "user_id" in scores else _filter_query_scores(scores, stops)
            if rows.height < scores.height:
                records[name] = store.save_output(schema, StepOutput(rows), record.fingerprint)
                has_deleted_rows = True
    if has_deleted_rows:
        unknown_splits = dict.fromkeys(SPLIT_TABLES, "")
        store.write_records(
            "benchmark",
            {
                name: replace(record, fingerprint=record.fingerprint | unknown_splits)
                for name, record in records.items()
            },
        )


def _filter_query_scores(scores: pl.DataFrame, stops: pl.DataFrame) -> pl.DataFrame:
    """Return the `scores` of the trips that are still in `stops`.

    Mined trips are renumbered after a deletion, so trips are matched by route. A `trajectory_id` that is not a serial
    number may contain a user id, so its scores are kept only if that `trajectory_id` is still in `stops`.
    """
    trips = stops.group_by("trajectory_id").agg(actual="poi_id")
    trip_id = pl.col("trajectory_id")
    is_safe_id = trip_id.str.contains(r"^(mined-)?\d+$") | trip_id.is_in(trips["trajectory_id"].implode())
    return scores.filter(is_safe_id).join(trips, on="actual", how="semi", maintain_order="left")
