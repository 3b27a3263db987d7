"""Read a file of any supported format as rows of text, so that the same parsing rules apply to all formats."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.reason_codes import ReasonCode
from geoassets.common.spreadsheets import remove_formula_guard
from geoassets.config.inputs import FileSettings
from geoassets.inputs.exports.export_format import DEFAULT_USER_ID
from geoassets.inputs.file_groups import get_format_suffix, get_top_directory
from geoassets.inputs.formats.delimited import read_delimited
from geoassets.inputs.formats.header import Header, HeaderDetector, SchemaMismatchError, TextBatch
from geoassets.inputs.formats.json_records import read_json_records
from geoassets.inputs.formats.time_columns import detect_time_columns
from geoassets.inputs.formats.typed_tables import read_parquet
from geoassets.inputs.parsing.columns import JOINED_CELL_SEPARATOR, JOINED_COLUMNS, InputLayout, normalize_header
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.parsing.units import TIME_COLUMNS, UNITS_BY_COLUMN, extract_unit_words

_UNKNOWN_WORDS = ["unknown", "Unknown", "UNKNOWN"]
MISSING_VALUE_MARKERS = [
    *_UNKNOWN_WORDS,
    *"NA na N/A n/a #N/A #n/a N.A. n.a. NaN nan NAN NaT <NA> NULL Null null None none NONE nil \\N - -- ?".split(),
    *"undefined (null) (blank) #VALUE! #REF! #DIV/0! #NUM! #NAME? #NULL!".split(),
    "0" * 32,
    "00000000-0000-0000-0000-000000000000",
    "",
]
"""The markers of missing values. Case-sensitive, as Nan and Na are names. The zeros are Brightkite's nil UUID."""
_WHITESPACE_REPLACEMENTS = {"\xa0": " ", "\0": "", "\r\n": "\n"}


def read_rows(city_directory: Path, file_name: str, layout: InputLayout, settings: FileSettings) -> FileRows:
    """Return all rows of the file as normalized text, with every column of `layout`."""
    batches = read_batches(city_directory, file_name, layout, settings)
    rows = concatenate_batches(
        (normalize_cells(batch, literal_columns=layout.literal_columns) for batch in batches), layout
    )
    _extract_units_row(rows)
    return rows


def read_batches(
    city_directory: Path, file_name: str, layout: InputLayout, settings: FileSettings
) -> Iterator[FileRows]:
    """Yield the file's rows in batches of raw text, with only those columns of `layout` that the file has."""
    detector = HeaderDetector(file_name, layout, settings)
    suffix = get_format_suffix(file_name)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        from geoassets.inputs.formats.workbooks import read_workbook

        text_batches = read_workbook(city_directory / file_name, detector)
    elif suffix in (".json", ".jsonl", ".ndjson", ".geojson"):
        text_batches = read_json_records(city_directory / file_name, detector)
    elif suffix == ".parquet":
        text_batches = read_parquet(city_directory / file_name, detector)
    elif suffix in (".csv", ".tsv", ".tab", ".txt", ".inter", ".item", ""):
        text_batches = read_delimited(city_directory / file_name, detector)
    else:
        raise SchemaMismatchError(
            file_name, "is in no format that geoassets reads", "Save it as CSV, xlsx, Parquet or JSON Lines."
        )
    detected_time_indices: dict[str, list[int]] | None = None
    try:
        for text_batch in text_batches:
            if detected_time_indices is None or layout.time_column not in {
                **text_batch.header.column_indices,
                **detected_time_indices,
            }:
                detected_time_indices = detect_time_columns(text_batch, layout)
            header = replace(
                text_batch.header, column_indices={**text_batch.header.column_indices, **detected_time_indices}
            )
            yield select_input_columns(replace(text_batch, header=header), layout)
    except pl.exceptions.PolarsError as error:
        raise UserError(
            f"{file_name} cannot be read as a table ({str(error).splitlines()[0]}). Save it again."
        ) from None


def select_input_columns(text_batch: TextBatch, layout: InputLayout) -> FileRows:
    """Return the matched columns of `text_batch` under their names, and reject malformed rows and repeated headers."""
    header = text_batch.header
    indices_by_column = {column: indices for column, indices in header.column_indices.items() if indices}
    is_header = pl.all_horizontal(
        pl.col(str(indices[0])) == header.names[indices[0]] for indices in list(indices_by_column.values())[:2]
    )
    frame = text_batch.cells.select(
        "line",
        error_message=pl.coalesce("error_message", pl.when(is_header).then(pl.lit("repeats the header"))),
        **{column: _combine_cells(header, column) for column in indices_by_column},
    )
    rows = FileRows(
        header.file,
        frame.collect(),
        layout.section,
        header.settings,
        header.units,
        header_names=_label_unnamed_columns(text_batch),
        source_headers={
            column: [header.names[index] for index in indices] for column, indices in indices_by_column.items()
        },
        export_format=header.export_format,
    )
    rows.reject_rows(pl.col("error_message").is_not_null(), ReasonCode.MALFORMED_ROW, pl.col("error_message"))
    rows.frame = rows.frame.drop("error_message")
    return rows


def _combine_cells(header: Header, column: str) -> pl.Expr:
    """Return the text of `column` from the cells of its headers."""
    indices = header.column_indices[column]
    if len(indices) == 1 and column not in header.converters:
        return pl.col(str(indices[0]))
    cells = {normalize_header(header.names[index]): _normalize_cell(pl.col(str(index))) for index in indices}
    if column in header.converters:
        return header.converters[column](cells)
    if column in JOINED_COLUMNS:
        return pl.concat_str(cells.values(), separator=JOINED_CELL_SEPARATOR, ignore_nulls=True)
    return pl.coalesce(cells.values())


def _label_unnamed_columns(text_batch: TextBatch) -> list[str]:
    """Return the headers, with a label such as "column 3" for each column that has values but no header."""
    names = [name.strip() and name for name in text_batch.header.names]
    unnamed_indices = [index for index, name in enumerate(names) if not name]
    if unnamed_indices and text_batch.header.has_header_row:
        has_values = text_batch.cells.select(pl.col(map(str, unnamed_indices)).str.contains(r"\S").any()).collect()
        for index in unnamed_indices:
            if has_values[str(index)].item():
                names[index] = f"column {index + 1}"
    return names


def _normalize_cell(text: pl.Expr, needs_cleaning: bool = True, is_literal: bool = False) -> pl.Expr:
    if needs_cleaning:
        text = remove_formula_guard(text.str.replace_many(_WHITESPACE_REPLACEMENTS))
    text = text.str.strip_chars()
    markers = [marker for marker in MISSING_VALUE_MARKERS if not (is_literal and marker in _UNKNOWN_WORDS)]
    return pl.when(~text.is_in(markers)).then(text)


def normalize_cells(rows: FileRows, columns: Iterable[str] = (), literal_columns: Collection[str] = ()) -> FileRows:
    """Strip the whitespace in `columns` (all by default), set missing-value markers to null, and return `rows`.

    In `literal_columns`, the word "unknown" is not such a marker.
    """
    present_columns = [
        column for column in columns or rows.frame.columns if column in rows.frame.columns and column != "line"
    ]
    texts = pl.col(present_columns).str
    needs_cleaning = rows.frame.select(
        (texts.contains_any(list(_WHITESPACE_REPLACEMENTS)) | texts.starts_with("'")).any()
    )
    rows.frame = (
        rows.frame.lazy()
        .with_columns(
            _normalize_cell(pl.col(flag.name), flag.item(), flag.name in literal_columns) for flag in needs_cleaning
        )
        .collect()
    )
    return rows


def concatenate_batches(batches: Iterable[FileRows], layout: InputLayout) -> FileRows:
    """Concatenate the `batches` of one file, fill in the default user, and add absent columns of `layout` as nulls."""
    batch_list = list(batches)
    rows = replace(batch_list[-1], frame=pl.concat((batch.frame for batch in batch_list), how="diagonal"))
    rows.header_names = list(dict.fromkeys(name for batch in batch_list for name in batch.header_names if name))
    rows.rejects = [rejects for batch in batch_list for rejects in batch.rejects]
    if user := getattr(rows.settings, "user", None):
        user_id = pl.col("user_id") if rows.has_values("user_id") else pl.lit(None, pl.String)
        if user == DEFAULT_USER_ID:
            directory = get_top_directory(rows.file)
            rows.set_columns(is_user_inferred=user_id.is_null(), top_directory=pl.lit(directory, pl.String))
            user = directory or user
        rows.set_columns(user_id=user_id.fill_null(user))
    rows.set_columns(
        **{column: pl.lit(None, pl.String) for column in layout.aliases if column not in rows.frame.columns}
    )
    return rows


def _extract_units_row(rows: FileRows) -> None:
    """Move the first row to `rows.units` if it holds units instead of values."""
    first_row = next(rows.frame.head(1).iter_rows(named=True), {})
    declared_units = {
        column: text for column, text in first_row.items() if column in (*UNITS_BY_COLUMN, *TIME_COLUMNS) and text
    }
    has_unit_name = any(
        set(extract_unit_words(text)) & {*UNITS_BY_COLUMN.get(column, ()), "utc"}
        for column, text in declared_units.items()
    )
    if has_unit_name and not any(map(str.isdigit, "".join(declared_units.values()))):
        rows.units = rows.units | declared_units | rows.settings.units
        rows.frame = rows.frame.slice(1)
