"""Restoring the data that cannot be recomputed: the ids of discovered places, and benchmark scores."""

import polars as pl

from geoassets.common.output import StepOutput
from geoassets.mining.discovery.registry import DISCOVERED_REGISTRY_KIND, UNLISTED_REGISTRY_KIND, PlaceIdRegistry
from geoassets.schemas.benchmark import BENCHMARK_SCHEMAS
from geoassets.storage.recovery import read_published_rows
from geoassets.storage.store import CityStore


def needs_repair(store: CityStore) -> bool:
    """Return whether the city's benchmark tables or place id registries are corrupt."""
    registries = (
        PlaceIdRegistry(store.history_directory, kind) for kind in (DISCOVERED_REGISTRY_KIND, UNLISTED_REGISTRY_KIND)
    )
    return store.is_corrupt("benchmark") or any(registry.is_corrupt() for registry in registries)


def repair_store(store: CityStore) -> None:
    """Restore corrupt place id registries and benchmark tables from the last publication."""
    for kind, table_name in ((DISCOVERED_REGISTRY_KIND, "pois"), (UNLISTED_REGISTRY_KIND, "unlisted_places")):
        registry = PlaceIdRegistry(store.history_directory, kind)
        if registry.is_corrupt() or (not registry.path.exists() and (store.root / "manifest.json").exists()):
            places = read_published_rows(store, table_name)
            if places is not None and kind == DISCOVERED_REGISTRY_KIND:
                places = places.filter(pl.col("source") == "discovered")
            needs_photo_assignments = kind == DISCOVERED_REGISTRY_KIND and places is not None and places.height
            registry.restore(places, read_published_rows(store, "photo_pois") if needs_photo_assignments else None)
    if store.is_corrupt("benchmark"):
        # If the benchmark's manifest is lost too, the fingerprint is empty, which marks the scores as stale.
        fingerprint = next((record.fingerprint for record in store.read_records("benchmark").values()), {})
        tables = {schema: read_published_rows(store, schema.get_table_name()) for schema in BENCHMARK_SCHEMAS}
        records = {
            schema.get_table_name(): store.save_output(
                schema, StepOutput(schema.create_empty_frame() if rows is None else rows), fingerprint
            )
            for schema, rows in tables.items()
        }
        store.write_records("benchmark", records)
