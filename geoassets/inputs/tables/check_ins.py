"""Read the `visits` input: check-ins that already identify their point of interest (POI)."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from geoassets.common.output import StepOutput
from geoassets.common.reason_codes import ReasonCode
from geoassets.config.inputs import VisitFileSettings
from geoassets.inputs.formats.reader import read_rows
from geoassets.inputs.parsing.flags import reject_deleted_rows
from geoassets.inputs.parsing.positions import IS_NULL_ISLAND, IS_OUT_OF_RANGE, IS_POSITION_MISSING, convert_positions
from geoassets.inputs.parsing.rows import FileRows, collect_rejects, require_valid_rows
from geoassets.inputs.parsing.times import convert_times
from geoassets.inputs.parsing.timezones import TimezoneResolver, build_timezone_resolver
from geoassets.inputs.parsing.values import clean_ids, parse_number
from geoassets.inputs.tables.excluded_users import NO_EXCLUSIONS, ExcludedUserFilter
from geoassets.inputs.tables.files import (
    check_duplicate_stems,
    convert_dated_files,
    describe_unusable_files,
    find_cross_file_duplicates,
    read_files,
)
from geoassets.inputs.tables.inferred_users import infer_users
from geoassets.inputs.tables.layouts import VISITS_LAYOUT
from geoassets.inputs.tables.non_visits import reject_low_ratings, reject_non_visits
from geoassets.inputs.tables.place_references import resolve_poi_ids
from geoassets.inputs.tables.position_accuracy import (
    IS_POSITION_UNCERTAIN,
    convert_uncertainty,
    find_obscured_positions,
)
from geoassets.inputs.tables.unused_columns import add_unused_columns
from geoassets.schemas.sources import CheckIns

_MAX_TRAJECTORY_GAP = pl.duration(days=2)
"""The longest gap between two parts of one trajectory that are in different files."""


def read_check_ins(
    city_directory: Path,
    file_names: Iterable[str],
    listed_pois: pl.DataFrame,
    settings: VisitFileSettings,
    timezone: str | None = None,
    excluded_users: ExcludedUserFilter = NO_EXCLUSIONS,
) -> StepOutput:
    """Return the check-ins in `file_names` with local times, and the rejected rows.

    Unless `listed_pois` is empty, each check-in must refer to one of them. The rows of `excluded_users` are dropped.
    `timezone` defaults to the zone of the positions.
    """
    files, unread_file_rejects = read_files(
        "visits", file_names, lambda file_name: read_rows(city_directory, file_name, VISITS_LAYOUT, settings)
    )
    for rows in files:
        _select_visits(rows, settings, listed_pois, excluded_users)
    reject_low_ratings(files)
    positions = pl.concat([listed_pois.select("lat", "lon"), *(rows.frame.select("lat", "lon") for rows in files)])
    get_timezone = build_timezone_resolver(timezone, listed_pois if listed_pois["lat"].count() else positions)
    convert_dated_files(files, lambda rows: _convert_times_and_counts(rows, get_timezone))
    require_valid_rows(files, _format_no_rows_hint(files, listed_pois))
    notes = (*describe_unusable_files(files), *infer_users(files, settings, excluded_users))
    check_duplicate_stems(files)
    for rows, is_duplicate in zip(
        files, find_cross_file_duplicates(files, "user_id", "poi_id", "arrived_at", "dst_fold", "left_at"), strict=True
    ):
        # Without a time of day, a duplicate may be a second visit, unless at least half of the file is duplicated.
        rows.reject_rows(
            pl.lit(is_duplicate) & (pl.col("has_time") | (is_duplicate.sum() >= len(is_duplicate) / 2)),
            ReasonCode.DUPLICATE,
            "repeats a row of another file",
        )
    _disambiguate_trajectory_ids(files)
    frames = [rows.frame.select(CheckIns.column_names()) for rows in files]
    table = pl.concat([CheckIns.create_empty_frame(), *frames])
    output = StepOutput(table, rejects=collect_rejects(files, unread_file_rejects), notes=notes)
    place_columns = [] if listed_pois.height else ["place_name", "category"]
    return add_unused_columns(output, files, ["trajectory_id", *place_columns])


def _format_no_rows_hint(files: list[FileRows], listed_pois: pl.DataFrame) -> str:
    """Return the remedy for an input without valid rows. Its places are unknown if the pois' id column was missed."""
    has_unknown_places = (collect_rejects(files)["reason_code"] == ReasonCode.UNKNOWN_PLACE).any()
    if has_unknown_places and listed_pois.height and (listed_pois["poi_id"] == listed_pois["name"]).all():
        return 'If the pois file has ids under another header, set poi_id = "its header" under [pois.columns].'
    return "Fix or remove the file."


def _select_visits(
    rows: FileRows, settings: VisitFileSettings, listed_pois: pl.DataFrame, excluded_users: ExcludedUserFilter
) -> None:
    """Convert the ids and positions of `rows`, and keep the visits of known users to known places."""
    clean_ids(rows, "user_id")
    excluded_users.drop_rows(rows)
    reject_deleted_rows(rows)
    reject_non_visits(rows, settings)
    rows.reject_rows(pl.col("user_id").is_null(), ReasonCode.MISSING_USER, "no user id")
    rows.reject_rows(pl.col("poi_id").is_null(), ReasonCode.UNKNOWN_PLACE, "no place id")
    clean_ids(rows, "poi_id", "photo_id", "trajectory_id")
    convert_uncertainty(rows)
    convert_positions(rows, is_optional=True)
    is_coarse = (find_obscured_positions(rows) | IS_POSITION_UNCERTAIN).fill_null(False)
    has_position = ~(IS_POSITION_MISSING | IS_NULL_ISLAND | IS_OUT_OF_RANGE | is_coarse)
    rows.set_columns(lat=pl.when(has_position).then("lat"), lon=pl.when(has_position).then("lon"))
    if listed_pois.height:
        resolve_poi_ids(rows, listed_pois)
    rows.reject_rows(
        pl.col("photo_id").is_not_null() & ~pl.col("photo_id").is_first_distinct(),
        ReasonCode.DUPLICATE,
        "repeated photo id",
    )


def _convert_times_and_counts(rows: FileRows, get_timezone: TimezoneResolver) -> None:
    convert_times(rows, ["arrived_at", "left_at"], get_timezone)
    # When clocks go back, a stay can seem to end up to an hour before it began.
    rows.reject_rows(
        pl.col("left_at") < pl.col("arrived_at") - pl.duration(hours=1),
        ReasonCode.INVALID_TIME,
        "ends before it starts",
    )
    # Counts are integers, so the separator in both 1,234 and 1.234 is a thousands separator.
    rows.set_columns(photo_count=pl.col("photo_count").str.replace_all(r"[,. '\u00a0\u202f](\d{3})\b", "$1"))
    is_valid_count = parse_number("photo_count").is_between(0, 1e9).fill_null(False)
    rows.drop_values(pl.col("photo_count").is_not_null() & ~is_valid_count, "photo_count", "is not a count")
    has_both_times = pl.col("arrived_at").is_not_null() & pl.col("left_at").is_not_null()
    rows.set_columns(
        photo_count=parse_number("photo_count").fill_null(1).cast(pl.Int32),
        left_at=pl.when(has_both_times).then(pl.max_horizontal("arrived_at", "left_at")),
    )


def _disambiguate_trajectory_ids(files: list[FileRows]) -> None:
    """Prefix a trajectory id with its file name if an earlier file uses it for a different trajectory.

    Each file may number its trajectories independently, so equal ids denote one trajectory only if they are within
    `_MAX_TRAJECTORY_GAP` of each other.
    """
    if len(files) < 2:
        return
    key = ["user_id", "trajectory_id"]
    earlier_trajectories = None
    for rows in files:
        if not rows.has_values("trajectory_id"):
            continue
        trajectories = rows.frame.group_by(key).agg(first=pl.col("arrived_at").min(), last=pl.col("arrived_at").max())
        if earlier_trajectories is not None:
            is_near = (pl.col("first") <= pl.col("last_right") + _MAX_TRAJECTORY_GAP) & (
                pl.col("first_right") <= pl.col("last") + _MAX_TRAJECTORY_GAP
            )
            collisions = (
                trajectories.join(earlier_trajectories, on=key)
                .group_by(key)
                .agg(is_near=is_near.any())
                .remove("is_near")
            )
            is_collision = pl.struct(key).is_in(collisions.select(pl.struct(key)).to_series().implode())
            rows.set_columns(
                trajectory_id=pl.when(is_collision)
                .then(f"{rows.file}#" + pl.col("trajectory_id"))
                .otherwise("trajectory_id")
            )
        earlier_trajectories = (
            trajectories if earlier_trajectories is None else pl.concat([earlier_trajectories, trajectories])
        )
