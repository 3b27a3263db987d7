"""Publication: building a snapshot of all cities, and atomically pointing the link `geoassets.duckdb` to it."""

import shutil
import time
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from geoassets.common.errors import convert_file_errors
from geoassets.common.hashes import hash_file, hash_values
from geoassets.common.package_resources import SQL_DIRECTORY
from geoassets.schemas.table import Table
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.published import list_published_cities
from geoassets.storage.recovery import read_published_rows
from geoassets.storage.removal import erase_removed_cities
from geoassets.storage.snapshots import (
    UNFINISHED_PREFIX,
    Snapshot,
    check_no_write_ahead_log,
    prune_snapshots,
    swap_database_link,
)
from geoassets.storage.store import CityStore
from geoassets.storage.user_sql import collect_stat_signatures, list_sql_scripts

TableFiles = dict[type[Table], dict[str, Path]]


@dataclass(frozen=True)
class Publication:
    """The result of `publish_snapshot`. `is_new` is false if the current snapshot was already up to date."""

    is_new: bool
    sql_errors: list[str]
    """One error message for each user script that failed."""
    notices: list[str]


def publish_snapshot(
    data_directory: DataDirectory, schemas: Sequence[type[Table]], confirmed_removals: Collection[str] = ()
) -> Publication:
    """Publish all cities unless the snapshot is up to date, erase the removed cities, and return the outcome.

    `confirmed_removals` names cities that the user has confirmed as removed. They are erased even if no city remains.
    """
    data_directory.create_store()
    with convert_file_errors(data_directory.root), data_directory.create_lock("publication"):
        removed_cities = {*data_directory.list_removed_cities(), *confirmed_removals}
        table_files, damaged_stores = _find_table_files(data_directory, schemas, removed_cities)
        notices = [
            f"Some stored files of {store.city} are damaged, so its last publication is kept. Refresh it to "
            "repair them."
            for store in damaged_stores
        ]
        source_hash = _hash_sources(data_directory, table_files, damaged_stores)
        is_new = not _is_current(data_directory, source_hash)
        if is_new:
            _write_snapshot(data_directory, table_files, damaged_stores, source_hash)
        notices += erase_removed_cities(data_directory, removed_cities, confirmed_removals=confirmed_removals)
        return Publication(is_new, get_sql_errors(data_directory), notices + prune_snapshots(data_directory))


def is_snapshot_current(data_directory: DataDirectory, schemas: Sequence[type[Table]]) -> bool:
    """Return whether the current snapshot is intact, and up to date with the stored tables and the user's SQL."""
    return _is_current(data_directory, _hash_sources(data_directory, *_find_table_files(data_directory, schemas)))


def get_sql_errors(data_directory: DataDirectory) -> list[str]:
    """Return one error message for each user script that failed when the current snapshot was built."""
    snapshot = Snapshot.find_current(data_directory)
    return metadata.problems if snapshot and (metadata := snapshot.metadata) else []


def _find_table_files(
    data_directory: DataDirectory, schemas: Sequence[type[Table]], removed_cities: Collection[str] = ()
) -> tuple[TableFiles, list[CityStore]]:
    """Return each table's file by city, and the stores that are omitted because they are corrupt."""
    table_files: TableFiles = {schema: {} for schema in schemas}
    files_by_table = {schema.get_table_name(): files_by_city for schema, files_by_city in table_files.items()}
    damaged_stores = []
    for store in (
        CityStore(data_directory, city) for city in list_published_cities(data_directory) if city not in removed_cities
    ):
        if store.is_corrupt("manifest") or store.is_corrupt("benchmark"):
            damaged_stores.append(store)
            continue
        for name, record in store.read_published_records().items():
            if record.rows and name in files_by_table:
                files_by_table[name][store.city] = store.object_directory / record.parts["table"]
    return table_files, damaged_stores


def _hash_sources(data_directory: DataDirectory, table_files: TableFiles, damaged_stores: list[CityStore]) -> str:
    return hash_values(
        [
            (schema.get_documentation(), {city: path.name for city, path in files_by_city.items()})
            for schema, files_by_city in table_files.items()
        ],
        [
            (script.name, hash_file(script))
            for directory in (SQL_DIRECTORY, data_directory.user_sql)
            for script in list_sql_scripts(directory)
        ],
        [store.city for store in damaged_stores],
    )


def _is_current(data_directory: DataDirectory, source_hash: str) -> bool:
    snapshot = Snapshot.find_current(data_directory)
    metadata = snapshot.metadata if snapshot else None
    if snapshot is None or metadata is None or metadata.sources != source_hash:
        return False
    return metadata.files == collect_stat_signatures(metadata.patterns, data_directory) and not snapshot.is_corrupt()


def _write_snapshot(
    data_directory: DataDirectory, table_files: TableFiles, damaged_stores: list[CityStore], source_hash: str
) -> None:
    from geoassets.storage.database import build_database

    check_no_write_ahead_log(data_directory)
    snapshot_name = uuid.uuid4().hex[:12]
    started_at = time.time()
    pending_snapshot = Snapshot(data_directory.snapshots_directory / (UNFINISHED_PREFIX + snapshot_name))
    recovery_directory = pending_snapshot.directory / "recovered"
    recovery_directory.mkdir(parents=True)
    try:
        for index, store in enumerate(damaged_stores):
            for schema, files_by_city in table_files.items():
                if (rows := read_published_rows(store, schema.get_table_name())) is not None:
                    files_by_city[store.city] = recovery_directory / f"{index}-{schema.get_table_name()}.parquet"
                    rows.write_parquet(files_by_city[store.city])
        sql_errors, file_patterns = build_database(
            pending_snapshot.database, table_files, list_sql_scripts(SQL_DIRECTORY), data_directory
        )
        shutil.rmtree(recovery_directory)
        # A file that was saved while the scripts ran may have been read while incomplete, so it gets no stat signature.
        stat_signatures = {
            file: stat_signature if (data_directory.root / file).stat().st_ctime < started_at else ""
            for file, stat_signature in collect_stat_signatures(file_patterns, data_directory).items()
        }
        pending_snapshot.write_metadata(source_hash, sql_errors, file_patterns, stat_signatures)
        swap_database_link(
            data_directory,
            Snapshot(pending_snapshot.directory.rename(data_directory.snapshots_directory / snapshot_name)),
        )
    finally:
        shutil.rmtree(pending_snapshot.directory, ignore_errors=True)
