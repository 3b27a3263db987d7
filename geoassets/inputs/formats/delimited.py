"""Read delimited text files, such as CSV and TSV.

Arrow parses them. DuckDB's reader does not report line numbers, and its sniffer mistakes a title line for the header.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from geoassets.common.errors import UserError
from geoassets.common.parallelism import prefetch_items
from geoassets.inputs.formats.header import HEADER_SEARCH_ROW_COUNT, Header, HeaderDetector, TextBatch
from geoassets.inputs.formats.streams import MAX_ROW_BYTES, build_row_length_error, open_text, read_line

_ARROW_BLOCKS_PER_BATCH = 8
_IrregularRow = tuple[int, list[str | None]]
"""The number of a row with an unexpected field count, and its fields followed by its error message or None."""
csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))


def read_delimited(path: Path, detector: HeaderDetector) -> Iterator[TextBatch]:
    """Yield the rows of the file at `path` in batches, after detecting its separator and header."""
    file_name = detector.file_name
    section = detector.layout.section
    with open_text(file_name, path, detector.settings.encoding, section, "replace") as text:
        first_lines = [read_line(file_name, text).removeprefix("\ufeff") for _ in range(HEADER_SEARCH_ROW_COUNT)]
    separator, header = detector.detect_header(
        {delimiter: list(_split_lines(first_lines, delimiter)) for delimiter in ",;\t|"}
    )
    with open_text(file_name, path, header.settings.encoding, section) as text:
        line_number = header.data_start_index + 1
        for cells in prefetch_items(_parse_batches(file_name, text, separator, header)):
            line_break_count = (
                pl.sum_horizontal(pl.exclude("error_message").str.count_matches("\n", literal=True))
                if _is_quoted(header, separator)
                else 0
            )
            cells = cells.with_columns(line=line_break_count + pl.lit(1, pl.Int64))
            line_counts = cells["line"]
            cells = cells.with_columns(pl.col("line").cum_sum().shift(fill_value=0) + line_number)
            line_number += int(line_counts.sum())
            _check_unclosed_quotes(file_name, cells.filter(line_counts > 2), separator, len(header.names))
            yield TextBatch.from_cells(header, cells)


def _is_quoted(header: Header, separator: str) -> bool:
    """Return whether quotes enclose fields. In a tab-separated dump without a header, they are ordinary characters."""
    return separator != "\t" or "header" not in header.export_format.settings


def _split_lines(lines: list[str], separator: str) -> Iterator[list[str]]:
    """Yield a list of fields per line. A multi-line row is yielded at its last line, and `[]` at its other lines."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    lines_read = 0
    for row in reader:
        yield from [[]] * (reader.line_num - lines_read - 1) + [row]
        lines_read = reader.line_num


def _parse_batches(file_name: str, text: io.TextIOWrapper, separator: str, header: Header) -> Iterator[pl.DataFrame]:
    """Yield batches with a row per record, including blank ones.

    Arrow skips the records with an unexpected field count, so they are queued and reinserted in file order.
    """
    column_count = len(header.names)
    quote = '"' if _is_quoted(header, separator) else None
    rows_read = header.data_start_index
    columns = list(map(str, range(column_count)))
    irregular_rows = deque[_IrregularRow]()
    schema = dict.fromkeys([*columns, "error_message"], pl.String)

    def queue_irregular_row(row: pyarrow.csv.InvalidRow) -> str:
        lines = io.StringIO(row.text, newline=None)
        fields = next(csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True), [])
        # Edited files may omit empty trailing fields, but a short line in an unquoted dump is truncated.
        is_malformed = "".join(fields[column_count:] if quote else fields).strip()
        error_message = f"has {len(fields)} fields where the header has {column_count}" if is_malformed else None
        irregular_rows.append(
            (
                row.number,
                [
                    *(fields + [""] * column_count)[: column_count - 1],
                    "".join(fields[column_count - 1 :]),
                    error_message,
                ],
            )
        )
        return "skip"

    # "utf-8-sig" makes Python decode the text. Arrow would print a traceback for an invalid byte in a skipped row.
    encoding = "utf-8-sig" if quote and text.encoding == "utf-8" else text.encoding
    read_options = {"use_threads": False, "block_size": MAX_ROW_BYTES, "skip_rows": rows_read, "encoding": encoding}
    dialect = {"delimiter": separator, "quote_char": quote or False, "newlines_in_values": bool(quote)}
    try:
        reader = pyarrow.csv.open_csv(
            text.buffer,
            pyarrow.csv.ReadOptions(column_names=columns, **read_options),
            pyarrow.csv.ParseOptions(ignore_empty_lines=False, invalid_row_handler=queue_irregular_row, **dialect),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        )
        for batches in chain(iter(lambda: list(islice(reader, _ARROW_BLOCKS_PER_BATCH)), []), [[]]):
            cells = pl.DataFrame(pa.Table.from_batches(batches, reader.schema))
            reinserted_rows = list[_IrregularRow]()
            while irregular_rows and irregular_rows[0][0] - rows_read - len(reinserted_rows) <= cells.height + 1:
                reinserted_rows.append(irregular_rows.popleft())
            insert_indices = [
                row_number - rows_read - ordinal for ordinal, (row_number, _) in enumerate(reinserted_rows, 1)
            ]
            order = np.insert(np.arange(cells.height), insert_indices, cells.height + np.arange(len(reinserted_rows)))
            cells = pl.concat(
                [cells, pl.DataFrame([row for _, row in reinserted_rows], schema, orient="row")], how="diagonal"
            )
            rows_read += cells.height
            yield cells[order] if reinserted_rows else cells
    except pa.ArrowInvalid as error:
        if not re.search("Empty CSV|Could not skip", message := str(error)):
            raise (
                build_row_length_error(file_name)
                if "straddl" in message
                else UserError(f"{file_name} cannot be parsed as a table: {message[:200]}")
            ) from None
        yield pl.DataFrame(schema=schema)


def _check_unclosed_quotes(file_name: str, rows: pl.DataFrame, separator: str, column_count: int) -> None:
    """Raise `UserError` if a field of `rows` contains what look like data rows, which indicates an unclosed quote."""
    for *fields, _, line in rows.iter_rows():
        for embedded_lines in filter(None, (field.split("\n")[1:-1][:3] for field in fields)):
            if all(
                text.count(separator) == column_count - 1 and any(map(str.isdigit, text)) for text in embedded_lines
            ):
                raise UserError(f"{file_name}, line {line}: unclosed quote. Close or remove it.")
