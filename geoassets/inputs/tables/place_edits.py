"""Read the `place_edits` input."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.output import StepOutput
from geoassets.config.inputs import PlaceEditFileSettings
from geoassets.inputs.formats.reader import read_rows
from geoassets.inputs.parsing.flags import FALSE_WORDS, TRUE_WORDS, build_word_parser
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.parsing.values import clean_ids
from geoassets.inputs.tables.files import check_duplicate_stems, read_files
from geoassets.inputs.tables.layouts import PLACE_EDITS_LAYOUT
from geoassets.inputs.tables.places import convert_stay_and_opening_hours
from geoassets.inputs.tables.unused_columns import add_unused_columns
from geoassets.schemas.sources import PlaceEdits

_parse_is_hidden = build_word_parser(TRUE_WORDS | {"hide", "hidden"}, FALSE_WORDS)
_EDITABLE_COLUMNS = [column for column in PLACE_EDITS_LAYOUT.aliases if column != "poi_id"]


def read_place_edits(city_directory: Path, file_names: Iterable[str], settings: PlaceEditFileSettings) -> StepOutput:
    """Return the `place_edits` table from `file_names`, with one row per point of interest (POI).

    A POI may have several input rows if they do not conflict. An invalid row raises `UserError` instead of being
    skipped, because it may be meant to hide a private home.
    """
    files, unread_file_rejects = read_files(
        "place_edits", file_names, lambda file_name: read_rows(city_directory, file_name, PLACE_EDITS_LAYOUT, settings)
    )
    check_duplicate_stems(files)
    rows = pl.concat([PlaceEdits.create_empty_frame(), *map(_clean_edits, files)], how="diagonal_relaxed").select(
        PlaceEdits.column_names()
    )
    for column in _EDITABLE_COLUMNS:
        distinct_values = rows.drop_nulls(column).unique(["poi_id", column], keep="first", maintain_order=True)
        conflicts = distinct_values.filter(~pl.col("poi_id").is_first_distinct())
        if conflicts.height:
            row = conflicts.row(0, named=True)
            raise UserError(
                f"{_format_file_and_line(row)}: {column} of place {row['poi_id']} conflicts with an earlier row. "
                "Keep one."
            )
    edits = rows.group_by("poi_id", maintain_order=True).agg(pl.all().drop_nulls().first())
    _check_merge_cycles(edits)
    return add_unused_columns(StepOutput(edits, rejects=unread_file_rejects), files)


def _clean_edits(rows: FileRows) -> pl.DataFrame:
    clean_ids(rows, "poi_id", "merge_into")
    edits_without_id = rows.frame.filter(
        pl.col("poi_id").is_null(), ~pl.all_horizontal(pl.col(_EDITABLE_COLUMNS).is_null())
    )
    if edits_without_id.height:
        line = edits_without_id["line"][0]
        raise UserError(f"{rows.file}, line {line}: poi_id is missing. The table pois lists the valid ids.")
    convert_stay_and_opening_hours(rows)
    rows.raise_on_rejects()
    hidden = rows.frame["hidden"]
    flags = pl.Series([None if text is None else _parse_is_hidden(text) for text in hidden], dtype=pl.Boolean)
    rows.raise_if_any_row(
        flags.is_null() & hidden.is_not_null(), "hidden", "is not a valid value for hidden: expected true or false."
    )
    rows.set_columns(hidden=flags)
    return rows.frame.drop_nulls("poi_id").with_columns(
        merge_into=pl.when(pl.col("merge_into") != pl.col("poi_id")).then("merge_into"),
        file=pl.lit(rows.file),
        file_line="line",
    )


def _check_merge_cycles(edits: pl.DataFrame) -> None:
    """Raise `UserError` if following `merge_into` from a POI leads back to that POI."""
    merges = edits.drop_nulls("merge_into")
    merge_target_by_id = dict(merges.select("poi_id", "merge_into").iter_rows())
    for row in merges.iter_rows(named=True):
        poi_id = row["poi_id"]
        visited_ids = set()
        while poi_id in merge_target_by_id and poi_id not in visited_ids:
            visited_ids.add(poi_id)
            poi_id = merge_target_by_id[poi_id]
        if poi_id == row["poi_id"]:
            raise UserError(
                f"{_format_file_and_line(row)}: merge_into of place {poi_id} forms a cycle. Remove one of its merges."
            )


def _format_file_and_line(row: dict[str, object]) -> str:
    return f"{row['file']}, line {row['file_line']}"
