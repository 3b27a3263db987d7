"""The IO manager that loads geoassets tables into a host deployment's assets."""

import dagster as dg
import polars as pl

from geoassets.assets.graph import SCHEMAS
from geoassets.defs.city_run import RunError
from geoassets.defs.namespace import Namespace
from geoassets.storage.store import CityStore


class TableLoader(dg.IOManager):
    """An IO manager that loads tables and stores nothing.

    A downstream asset with the same city partition receives that city's rows. Any other receives the rows of all
    requested cities, with a `city` column.
    """

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        raise RunError("This IO manager only loads the tables of geoassets. Set another io_manager_key on your asset.")

    def load_input(self, context: dg.InputContext) -> pl.DataFrame | pl.LazyFrame:
        name = self.namespace.asset_names_by_key[context.asset_key]
        cities = context.asset_partition_keys
        if context.has_partition_key and [context.partition_key] == list(cities):
            table = self._read_latest_table(name, context.partition_key)
        else:
            empty_table = next(schema for schema in SCHEMAS if schema.get_table_name() == name).create_empty_frame()
            tables = [("", empty_table), *((city, self._read_latest_table(name, city)) for city in cities)]
            table = pl.concat(rows.select(pl.lit(city).alias("city"), pl.all()) for city, rows in tables)
        return table.lazy() if context.dagster_type.typing_type is pl.LazyFrame else table

    def _read_latest_table(self, name: str, city: str) -> pl.DataFrame:
        store = CityStore(self.namespace.get_data_directory(), city)
        with store.data_directory.create_lock("publication"):
            record = (store.read_records("built") | store.read_records("benchmark")).get(name)
            if record is None or not store.verify_checksums(record):
                raise RunError(f"Materialize {name} first. It is missing or damaged for {city}.", allow_retries=False)
            return store.scan_table(record).collect()
