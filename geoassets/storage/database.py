"""Building one DuckDB file from the cities' stored tables, the packaged SQL scripts and the user's scripts."""

import glob
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import duckdb
import polars as pl

from geoassets.common.errors import UserError, format_error
from geoassets.schemas.table import Table
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.user_sql import list_sql_scripts, run_sql_scripts

# The oldest storage format, so that all DuckDB 1.x clients can open the file.
STORAGE_VERSION = "v1.0.0"
_CITY_COMMENT = "The city's folder name."
_VIEW_SOURCE_TABLES = ("pois", "visits", "visit_contexts")
_SCALAR_TYPES = {
    pl.String: "VARCHAR",
    pl.Binary: "BLOB",
    pl.Date: "DATE",
    pl.Time: "TIME",
    pl.Boolean: "BOOLEAN",
    pl.Int8: "TINYINT",
    pl.Int32: "INTEGER",
    pl.Int64: "BIGINT",
    pl.Float32: "FLOAT",
    pl.Float64: "DOUBLE",
    pl.Datetime: "TIMESTAMP",
}


def get_sql_type(dtype: pl.DataType) -> str:
    """Return the name of the DuckDB type for the Polars type `dtype`."""
    if isinstance(dtype, pl.List):
        return f"{get_sql_type(dtype.inner)}[]"  # type: ignore[arg-type]
    return _SCALAR_TYPES[type(dtype)]


def build_database(
    path: Path,
    table_files: Mapping[type[Table], Mapping[str, Path]],
    packaged_scripts: Sequence[Path],
    data_directory: DataDirectory,
) -> tuple[list[str], list[str]]:
    """Write the database to `path`, and return the result of `run_sql_scripts` for the user's scripts.

    `table_files` maps each schema to its Parquet file by city.
    """
    config = {"storage_compatibility_version": STORAGE_VERSION, "memory_limit": "1GB"}
    try:
        with duckdb.connect(path, config=dict(config)) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.begin()
            for schema, files in table_files.items():
                _create_table(connection, schema)
                _insert_rows(connection, schema, files)
            for script in packaged_scripts:
                connection.execute(script.read_text(encoding="utf-8"))
            _inherit_view_comments(connection, table_files)
            connection.commit()
            connection.execute("RESET memory_limit")
            script_results = run_sql_scripts(connection, list_sql_scripts(data_directory.user_sql), data_directory)
            connection.execute("CHECKPOINT")
    except (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
        raise UserError(f"Nothing was published. {format_error(error)}") from None
    return script_results


def quote_sql_literal(text: str) -> str:
    """Return `text` as an SQL string literal, for statements that accept no parameters."""
    return str(duckdb.ConstantExpression(text))


def _create_table(connection: duckdb.DuckDBPyConnection, schema: type[Table]) -> None:
    table_name = schema.get_table_name()
    columns = {"city": ("VARCHAR", _CITY_COMMENT)} | {
        name: (get_sql_type(column.dtype), column.description or "") for name, column in schema.columns().items()
    }
    declarations = ", ".join(f'"{name}" {column_type}' for name, (column_type, _) in columns.items())
    statements = [
        f"CREATE TABLE {table_name} ({declarations})",
        f"COMMENT ON TABLE {table_name} IS {quote_sql_literal(schema.get_table_description())}",
        *(
            f'COMMENT ON COLUMN {table_name}."{name}" IS {quote_sql_literal(comment)}'
            for name, (_, comment) in columns.items()
        ),
    ]
    connection.execute(";".join(statements))


def _insert_rows(connection: duckdb.DuckDBPyConnection, schema: type[Table], files: Mapping[str, Path]) -> None:
    if not files:
        return
    column_pattern = quote_sql_literal(f"^({'|'.join(schema.column_names())})$")
    # A city that has not been refreshed since an upgrade may lack a new column, or still have a dropped column.
    connection.execute(
        f"""INSERT INTO {schema.get_table_name()} BY NAME
        SELECT $cities[file_index::INTEGER + 1] AS city, COLUMNS({column_pattern})
        FROM read_parquet($files, union_by_name = true, hive_partitioning = false)""",
        {"cities": list(files), "files": [glob.escape(str(path)) for path in files.values()]},
    )


def _inherit_view_comments(connection: duckdb.DuckDBPyConnection, schemas: Iterable[type[Table]]) -> None:
    """Copy to each uncommented view column the comment of the same-named column of a source table or another view."""
    view_columns_query = (
        "SELECT table_name, column_name, c.comment FROM duckdb_columns() c JOIN duckdb_views() ON table_oid = view_oid"
    )
    columns = connection.execute(f"{view_columns_query} WHERE NOT c.internal").fetchall()
    comment_by_column = {"city": _CITY_COMMENT} | {name: comment for _, name, comment in columns if comment}
    for schema in schemas:
        if schema.get_table_name() in _VIEW_SOURCE_TABLES:
            comment_by_column |= {name: comment for name, _, comment in schema.get_documentation()[2]}
    statements = [
        f'COMMENT ON COLUMN {view}."{name}" IS {quote_sql_literal(comment_by_column[name])}'
        for view, name, comment in columns
        if not comment
    ]
    connection.execute(";".join(statements))
