"""Read the `travel_times` input."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from geoassets.common.output import StepOutput
from geoassets.common.reason_codes import ReasonCode
from geoassets.config.inputs import TravelTimeFileSettings
from geoassets.inputs.formats.reader import read_rows
from geoassets.inputs.parsing.rows import collect_rejects, require_valid_rows
from geoassets.inputs.parsing.values import clean_ids, convert_measurement
from geoassets.inputs.tables.files import check_duplicate_stems, describe_unusable_files, read_files
from geoassets.inputs.tables.layouts import TRAVEL_TIMES_LAYOUT
from geoassets.inputs.tables.unused_columns import add_unused_columns
from geoassets.schemas.sources import TravelTimes


def read_travel_times(
    city_directory: Path, file_names: Iterable[str], settings: TravelTimeFileSettings, poi_ids: Sequence[str]
) -> StepOutput:
    """Return the `travel_times` table in minutes, and reject the rows with an id that is not in `poi_ids`.

    If a directed pair has several times, such as from one file per travel mode, the shortest is kept.
    """
    files, unread_file_rejects = read_files(
        "travel_times",
        file_names,
        lambda file_name: read_rows(city_directory, file_name, TRAVEL_TIMES_LAYOUT, settings),
    )
    check_duplicate_stems(files)
    for rows in files:
        clean_ids(rows, "from_id", "to_id")
        convert_measurement(rows, "travel_time")
        rows.drop_values(pl.col("travel_time") < 0, "travel_time", "is negative")
        rows.raise_on_rejects()
        for id_column in ("from_id", "to_id"):
            reason = pl.format("no place has the id '{}'", pl.col(id_column).fill_null("").str.head(40))
            rows.reject_rows(~pl.col(id_column).is_in(poi_ids).fill_null(False), ReasonCode.UNKNOWN_PLACE, reason)
    if any(rows.rejects for rows in files):
        require_valid_rows(files)
    frames = (rows.frame.select("from_id", "to_id", "travel_time") for rows in files)
    table = (
        pl.concat([TravelTimes.create_empty_frame(), *frames]).group_by("from_id", "to_id", maintain_order=True).min()
    )
    output = StepOutput(table, collect_rejects(files, unread_file_rejects), notes=describe_unusable_files(files))
    return add_unused_columns(output, files)
