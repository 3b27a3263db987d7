"""Reading the last published version of one city."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from geoassets.common.errors import UserError, format_suggestions
from geoassets.common.output import StepOutput
from geoassets.storage.data_directory import DataDirectory, list_subdirectories
from geoassets.storage.migrations import TABLES_ABSENT_IN_OLD_STORES, upgrade_model, upgrade_table
from geoassets.storage.records import MaterializationRecord
from geoassets.storage.store import CityStore


class VersionSupersededError(Exception):
    """A refresh has deleted the version that was being read."""


def list_published_cities(data_directory: DataDirectory) -> list[str]:
    """Return the sorted names of the cities that have a manifest and have not been removed."""
    stored_cities = set(list_subdirectories(data_directory.store_directory / "cities")) - set(
        data_directory.list_removed_cities()
    )
    return [city for city in sorted(stored_cities) if (CityStore(data_directory, city).root / "manifest.json").exists()]


class PublishedCity:
    """A consistent view of a city's tables, all from one manifest."""

    def __init__(self, store: CityStore) -> None:
        self.store = store
        if store.city not in (city_names := list_published_cities(store.data_directory)):
            if store.city in store.data_directory.list_cities():
                raise UserError(f"{store.city} is not published yet. Run `geoassets refresh` first.")
            hint = format_suggestions(store.city, city_names)
            raise UserError(f"{store.data_directory.root} has no published city {store.city!r}.{hint}")
        self.records = store.read_published_records()
        if not store.read_records("manifest"):
            raise self._build_corruption_error("manifest")

    def read_table(self, name: str) -> pl.DataFrame:
        """Return the table `name`, upgraded to the current schema."""
        return self.scan_table(name).collect()

    def scan_table(self, name: str) -> pl.LazyFrame:
        """Return a lazy scan of the table `name`, upgraded to the current schema."""
        if name in TABLES_ABSENT_IN_OLD_STORES and name not in self.records:
            return pl.LazyFrame()
        return upgrade_table(
            name,
            self.store.scan_table(self._get_verified_record(name, "table")),
            self.scan_table,
            self.store.input_directory,
        )

    def read_output(self, name: str) -> StepOutput:
        """Return the table and the arrays of the asset `name`, with the arrays upgraded to the current format."""
        if name in TABLES_ABSENT_IN_OLD_STORES and name not in self.records:
            return StepOutput(pl.DataFrame())
        record = self._get_verified_record(name, "table", "arrays")
        output: StepOutput = self.store.read_asset(record, StepOutput)
        if not output.arrays:
            return output
        return replace(
            output, arrays=upgrade_model(name, output, self.store.object_directory / record.parts["arrays"], self)
        )

    def _get_verified_record(self, name: str, *parts: str) -> MaterializationRecord:
        if name not in self.records:
            hint = (
                " Run `geoassets benchmark`."
                if name.startswith("benchmark")
                else format_suggestions(name, self.records)
            )
            raise UserError(f"{self.store.city} has no table {name!r}.{hint}")
        if not self.store.verify_checksums(self.records[name], parts):
            if self.records == self.store.read_published_records():
                raise self._build_corruption_error(name)
            raise VersionSupersededError()
        return self.records[name]

    def _build_corruption_error(self, name: str) -> UserError:
        return UserError(f"The stored {name} of {self.store.city} is damaged. `geoassets refresh` rebuilds it.")


def read_published_with_retry[T](city: PublishedCity, read: Callable[[PublishedCity], T]) -> T:
    """Return `read(city)`, retrying on the current version whenever a refresh deletes the version being read."""
    while True:
        try:
            return read(city)
        except (VersionSupersededError, FileNotFoundError):
            current = PublishedCity(city.store)
            if current.records == city.records:
                raise
            city = current
