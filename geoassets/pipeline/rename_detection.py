"""Detecting that a city's directory was renamed, so that it keeps its place ids and its benchmark scores."""

import shutil
from collections.abc import Mapping

import polars as pl

from geoassets.storage.records import MaterializationRecord
from geoassets.storage.store import CityStore

_COMPARED_COLUMNS = {"photos": ["user_id", "lat", "lon"], "check_ins": ["user_id", "poi_id", "arrived_at"]}
"""The tables and columns that identify a city's data."""
_MIN_OVERLAP = 0.5
"""The minimum overlap coefficient of two cities' rows for one to count as the other renamed."""


def copy_state_if_renamed(store: CityStore, records: Mapping[str, MaterializationRecord]) -> None:
    """Copy history and benchmark scores from the removed city most like `records`, if it reaches `_MIN_OVERLAP`."""
    removed_stores = [CityStore(store.data_directory, city) for city in store.data_directory.list_removed_cities()]
    if not removed_stores:
        return
    row_hashes = _hash_rows(store, records)
    overlaps = {
        former_store: _compute_overlap(row_hashes, _hash_rows(former_store, former_store.read_records("manifest")))
        for former_store in removed_stores
    }
    former_store = max(overlaps, key=overlaps.__getitem__)
    if overlaps[former_store] < _MIN_OVERLAP:
        return
    if former_store.history_directory.exists():
        shutil.copytree(former_store.history_directory, store.history_directory, dirs_exist_ok=True)
    if benchmark_records := {
        name: record
        for name, record in former_store.read_records("benchmark").items()
        if former_store.verify_checksums(record)
    }:
        for file_name in {file_name for record in benchmark_records.values() for file_name in record.parts.values()}:
            shutil.copyfile(former_store.object_directory / file_name, store.object_directory / file_name)
        store.write_records("benchmark", benchmark_records)


def _hash_rows(store: CityStore, records: Mapping[str, MaterializationRecord]) -> pl.Series:
    hashes = [
        store.scan_table(records[name]).select(hash=pl.struct(columns).hash()).collect()["hash"]
        for name, columns in _COMPARED_COLUMNS.items()
        if name in records and store.verify_checksums(records[name])
    ]
    return pl.concat([pl.Series("hash", dtype=pl.UInt64), *hashes]).unique()


def _compute_overlap(first: pl.Series, second: pl.Series) -> float:
    """Return the overlap coefficient: the size of the intersection divided by that of the smaller series."""
    return int(first.is_in(second.implode()).sum()) / max(min(len(first), len(second)), 1)
