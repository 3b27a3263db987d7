"""Extract cities from worldwide dumps in one streaming pass."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

import polars as pl

from geoassets.common.errors import InputFileError, UserError
from geoassets.common.files import write_atomically
from geoassets.common.spreadsheets import write_frame_csv
from geoassets.config.inputs import PhotoFileSettings
from geoassets.exchange.areas import Area
from geoassets.inputs.formats.reader import concatenate_batches, normalize_cells, read_batches
from geoassets.inputs.parsing.positions import POSITION_COLUMNS, convert_positions
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.parsing.values import decode_owner_names, split_url_encoded_tags
from geoassets.inputs.tables.excluded_users import ExcludedUserFilter
from geoassets.inputs.tables.layouts import PHOTOS_LAYOUT

UNPARSABLE_LINES_KEY = ""
"""The key of the count of unparsable lines in the result of `extract_cities`."""
_OUTPUT_COLUMNS = [column for column in PHOTOS_LAYOUT.aliases if column not in POSITION_COLUMNS[2:]]


def extract_cities(
    dumps: Sequence[Path], areas: Mapping[Path, Area], excluded_users: Mapping[Path, ExcludedUserFilter]
) -> Counter[str]:
    """Write the photos in each of `areas` atomically to its CSV path, and return the row counts by path.

    A dump whose columns or units differ from the first dump's gets a separate file, such as photos-2.csv. The photos
    of a path's `excluded_users` are not written.
    """
    row_counts: Counter[str] = Counter()
    open_files: dict[Path, dict[tuple[str, ...], IO[bytes]]] = {output_path: {} for output_path in areas}
    degree_cells = sorted(set().union(*(area.compute_degree_cells() for area in areas.values())))
    for dump in dumps:
        if not dump.is_file():
            raise UserError(f"{dump} is not a file.")
    with ExitStack() as stack:
        for table in (table for dump in dumps for table in _scan_dump(dump, degree_cells, row_counts)):
            lat, lon = table["lat"].to_numpy(), table["lon"].to_numpy()
            header = tuple(table.columns)
            for output_path, area in areas.items():
                files_by_header = open_files[output_path]
                photos = table.filter(area.contains(lat, lon))
                photos = photos.filter(~excluded_users[output_path].contains(photos["user_id"]))
                if is_new_file := bool(photos.height) and header not in files_by_header:
                    path = (
                        output_path.with_stem(f"{output_path.stem}-{len(files_by_header) + 1}")
                        if files_by_header
                        else output_path
                    )
                    files_by_header[header] = stack.enter_context(
                        stack.enter_context(write_atomically(path)).open("wb")
                    )
                if photos.height:
                    write_frame_csv(photos, files_by_header[header], include_header=is_new_file)
                    row_counts[str(output_path)] += photos.height
    return row_counts


def _scan_dump(dump: Path, degree_cells: list[int], row_counts: Counter[str]) -> Iterator[pl.DataFrame]:
    """Yield batches of the rows of `dump` in `degree_cells`, the result of `Area.compute_degree_cells`.

    Few rows are in `degree_cells`, so only the position columns are parsed before filtering.
    """
    degree_cell = (1000 * pl.col("lat").floor() + pl.col("lon").floor()).cast(pl.Int64, strict=False)
    try:
        for rows in read_batches(dump.parent, dump.name, PHOTOS_LAYOUT, PhotoFileSettings()):
            convert_positions(normalize_cells(rows, POSITION_COLUMNS))
            row_counts[UNPARSABLE_LINES_KEY] += sum(rejects.height for rejects in rows.rejects)
            if (rows_in_cells := rows.frame.filter(degree_cell.is_in(degree_cells))).height:
                yield _format_output_rows(replace(rows, frame=rows_in_cells))
    except InputFileError as error:
        # A dump belongs to no city, so the hint must not refer to a city's settings.
        raise InputFileError(error.file, error.problem, error.hint or "Fix the dump.") from None


def _format_output_rows(rows: FileRows) -> pl.DataFrame:
    """Return the dump's columns, with any unit in the header. Times are parsed later, with the city's settings."""
    present_columns = {*rows.frame.columns, "user_id"}
    rows = concatenate_batches(
        [normalize_cells(rows, [column for column in rows.frame.columns if column not in POSITION_COLUMNS])],
        PHOTOS_LAYOUT,
    )
    units = {column: unit for column, unit in rows.units.items() if column not in POSITION_COLUMNS}
    decode_owner_names(rows)
    units.pop("owner_name", None)
    if units.pop("tags", None):
        rows.set_columns(tags=split_url_encoded_tags(rows.frame["tags"]).list.join(",") + ",")
    return rows.frame.select(
        pl.col(column).alias(f"{column} ({units[column]})" if column in units else column)
        for column in _OUTPUT_COLUMNS
        if column in present_columns
    )
