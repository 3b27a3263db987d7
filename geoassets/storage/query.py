"""Querying the published database."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import duckdb

from geoassets.common.errors import UserError
from geoassets.common.file_errors import describe_file_error
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.snapshots import Snapshot


@contextmanager
def connect_read_only(data_directory: DataDirectory) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a read-only connection to the current snapshot. DuckDB errors are raised as `UserError`."""
    try:
        with _open_current_database(data_directory) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection
    except duckdb.Error as error:
        raise UserError(_describe_database_error(error, data_directory)) from None


def _describe_database_error(error: duckdb.Error, data_directory: DataDirectory) -> str:
    """Return one line with the cause of `error`, which was raised while opening or querying the database."""
    snapshot = Snapshot.find_current(data_directory)
    if isinstance(error, duckdb.IOException):
        if message := describe_file_error(error):
            return message
        if snapshot and snapshot.is_open_for_writing():
            return (
                f"Another program has {data_directory.database} open for writing. Close it, or open it there read-only."
            )
    if snapshot and snapshot.is_corrupt():
        return f"{data_directory.database} is damaged. `geoassets refresh` rebuilds it."
    return " ".join(str(error).split("\n\nLINE")[0].split())


@cache
def _create_spill_directory() -> tempfile.TemporaryDirectory[str]:
    """Return the process's private directory for intermediate results that exceed DuckDB's memory limit."""
    return tempfile.TemporaryDirectory(prefix="geoassets-")


def _open_current_database(data_directory: DataDirectory) -> duckdb.DuckDBPyConnection:
    while True:
        database = data_directory.resolve_database_path()
        config = {}
        if not os.access(data_directory.snapshots_directory, os.W_OK):  # By default DuckDB spills beside `database`.
            config["temp_directory"] = str(Path(_create_spill_directory().name) / database.parent.name)
        try:
            return duckdb.connect(database, read_only=True, config=dict(config))
        except duckdb.IOException:
            if (
                database == data_directory.resolve_database_path()
            ):  # Otherwise a refresh has just replaced and deleted `database`.
                raise
