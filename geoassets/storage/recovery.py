"""Reading published rows, with the snapshot as a fallback when the stored file is corrupt."""

import polars as pl

from geoassets.storage.store import CityStore


def read_published_rows(store: CityStore, table_name: str) -> pl.DataFrame | None:
    """Return the city's published rows of `table_name`, or None if neither the store nor the snapshot has them."""
    record = store.read_published_records().get(table_name)
    if record and store.verify_checksums(record, ["table"]):
        return store.scan_table(record).collect()
    if not store.data_directory.database.exists() or not store.root.exists():
        return None
    from geoassets.storage.snapshot_recovery import read_city_rows

    return read_city_rows(store.data_directory.database, table_name, store.city)
