"""Read Parquet files, and convert typed tables to text cells."""

import io
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from geoassets.inputs.formats.header import HeaderDetector, TextBatch
from geoassets.inputs.formats.streams import open_bytes

_PARQUET_BATCH_SIZE = 1_000_000


def read_parquet(path: Path, detector: HeaderDetector) -> Iterator[TextBatch]:
    """Yield the rows of the Parquet file at `path` in batches."""
    with open_bytes(detector.file_name, path) as stream:
        source = path if path.suffix.lower() == ".parquet" else io.BytesIO(stream.read())
    table = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    for start in range(0, max(table.select(pl.len()).collect().item(), 1), _PARQUET_BATCH_SIZE):
        yield convert_to_text_batch(table.slice(start, _PARQUET_BATCH_SIZE), detector, start + 1)


def convert_to_text_batch(table: pl.LazyFrame, detector: HeaderDetector, first_line: int = 1) -> TextBatch:
    """Return the typed `table` as text cells, with rows numbered from `first_line`.

    Structs are flattened as `flatten_record` flattens dictionaries.
    """
    while True:
        schema = table.collect_schema()
        struct_lists = [
            name for name, dtype in schema.items() if isinstance(dtype, pl.List) and dtype.inner == pl.Struct
        ]
        structs = [name for name, dtype in schema.items() if dtype == pl.Struct]
        if not struct_lists and not structs:
            break
        table = table.with_columns(pl.col(struct_lists).list.first().name.suffix(".0")).drop(struct_lists)
        table = table.unnest(structs, separator=".")
    texts = (_cast_to_text(pl.nth(index), dtype).alias(str(index)) for index, dtype in enumerate(schema.dtypes()))
    cells = table.select(*texts, error_message=pl.lit(None, pl.String), line=pl.int_range(pl.len()) + first_line)
    return TextBatch(detector.match_column_names(schema.names()), cells)


def _cast_to_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        # The trailing comma marks the text as a list even if it has a single item that contains a space.
        return column.cast(pl.List(pl.String)).list.join(",") + ","
    if isinstance(dtype, pl.Duration):
        return column.dt.total_seconds().cast(pl.String) + " s"
    return pl.lit(None, pl.String) if dtype.is_nested() or dtype == pl.Binary else column.cast(pl.String)
