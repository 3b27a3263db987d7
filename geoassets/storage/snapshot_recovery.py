"""Reading and purging snapshots that are corrupt, or that a user has modified."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import polars as pl

from geoassets.common.files import write_atomically
from geoassets.storage.database import STORAGE_VERSION, quote_sql_literal

_TABLES_QUERY = "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = ?"
_OBJECTS_QUERY = """
    SELECT database_name, schema_name, table_name FROM duckdb_tables()
    UNION SELECT database_name, schema_name, view_name FROM duckdb_views() WHERE NOT internal
    UNION SELECT database_name, schema_name, function_name FROM duckdb_functions() WHERE NOT internal"""
_FIND_DELETED_SQL = """
    CREATE TEMP TABLE gone_cities AS SELECT city FROM old.cities EXCEPT SELECT city FROM new.cities;
    CREATE TEMP TABLE gone_users AS
        (SELECT city, user_id AS id FROM old.photos UNION SELECT city, user_id FROM old.check_ins)
        EXCEPT (SELECT city, user_id FROM new.photos UNION SELECT city, user_id FROM new.check_ins);
    CREATE TEMP TABLE gone_photos AS
        SELECT city, photo_id AS id FROM old.photos p SEMI JOIN gone_users g ON g.id = user_id AND g.city = p.city;
    CREATE TEMP TABLE gone_trips AS SELECT city, trajectory_id AS id
        FROM old.trajectories t SEMI JOIN gone_users g ON g.id = user_id AND g.city = t.city"""
_DELETED_IDS_TABLE_BY_COLUMN = {
    "user_id": "gone_users",
    "similar_user_id": "gone_users",
    "photo_id": "gone_photos",
    "trajectory_id": "gone_trips",
}


def is_readable(database: Path) -> bool:
    """Return whether every table of `database` can be read in full, which verifies each block's checksum."""
    try:
        with _attach_databases(old=database) as connection:
            for schema, table in connection.execute(_TABLES_QUERY, ["old"]).fetchall():
                connection.execute(
                    f"SELECT max(hash(*COLUMNS(*))) FROM old.{_quote_identifier(schema)}.{_quote_identifier(table)}"
                ).fetchall()
    except duckdb.Error:
        return False
    return True


def read_city_rows(database: Path, table: str, city: str) -> pl.DataFrame | None:
    """Return the rows of `city` in `table` of `database`, or None if the table cannot be read."""
    with suppress(duckdb.Error), _attach_databases(old=database) as connection:
        return connection.sql(
            f"SELECT * EXCLUDE city FROM old.{_quote_identifier(table)} WHERE city = ?", params=[city]
        ).pl()
    return None


def has_user_objects(database: Path, current_database: Path) -> bool:
    """Return whether `database` has a table, view or macro that `current_database` lacks."""
    with suppress(duckdb.Error), _attach_databases(old=database, new=current_database) as connection:
        objects = connection.execute(_OBJECTS_QUERY).fetchall()
        return any(("new", *name) not in objects for database_name, *name in objects if database_name == "old")
    return False


def purge_deleted_users(database: Path, current_database: Path) -> None:
    """Delete from the published tables of `database` the users and cities that `current_database` no longer has."""
    with suppress(duckdb.Error):  # The user has dropped the tables to compare, or the file is unrecoverable.
        with _attach_databases(old=database, new=current_database) as connection:
            connection.execute(_FIND_DELETED_SQL)
            if not connection.execute("SELECT city FROM gone_cities UNION ALL SELECT city FROM gone_users").fetchall():
                return
        # Deleted rows stay in a file's free blocks, so the remaining rows are copied to a new file.
        with write_atomically(database) as temporary_path, _attach_databases(new=current_database) as connection:
            connection.execute(f"ATTACH {quote_sql_literal(str(database))} AS old; {_FIND_DELETED_SQL}")
            for table, condition in list(_generate_delete_conditions(connection)):
                connection.execute(f"DELETE FROM old.main.{_quote_identifier(table)} WHERE {condition}")
            connection.execute(
                f"ATTACH {quote_sql_literal(str(temporary_path))} AS copy (STORAGE_VERSION '{STORAGE_VERSION}')"
            )
            connection.execute("COPY FROM DATABASE old TO copy; DETACH copy; DETACH old")


def _generate_delete_conditions(connection: duckdb.DuckDBPyConnection) -> Iterator[tuple[str, str]]:
    """Yield each published table's name, with an SQL condition that selects the rows of deleted users and cities."""
    published_tables = {table for _, table in connection.execute(_TABLES_QUERY, ["new"]).fetchall()}
    columns_query = """SELECT table_name, list(column_name) FROM duckdb_columns()
        WHERE database_name = 'old' AND schema_name = 'main' GROUP BY ALL"""
    for table, columns in connection.execute(columns_query).fetchall():
        if table in published_tables and "city" in columns:
            conditions = [
                f"(city, {name}) IN (FROM {ids_table})"
                for name, ids_table in _DELETED_IDS_TABLE_BY_COLUMN.items()
                if name in columns
            ]
            if {"kind", "id"} <= set(columns):
                conditions.append("kind = 'user' AND (city, id) IN (FROM gone_users)")
            yield table, " OR ".join(["city IN (FROM gone_cities)", *conditions])


def _quote_identifier(identifier: str) -> str:
    return '"{}"'.format(identifier.replace('"', '""'))


@contextmanager
def _attach_databases(**databases: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect() as connection:
        for name, path in databases.items():
            connection.execute(f"ATTACH {quote_sql_literal(str(path.resolve()))} AS {name} (READ_ONLY)")
        yield connection
