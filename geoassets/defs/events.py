"""The latest events of each city in Dagster's event log."""

from collections.abc import Collection
from dataclasses import dataclass, field

import dagster as dg

from geoassets.defs import internals
from geoassets.defs.internals import AssetEvent
from geoassets.defs.lineage import ASSET_DEPENDENCIES, SOURCE_DESCRIPTIONS, compute_code_versions
from geoassets.defs.namespace import Namespace


@dataclass(frozen=True)
class CityEvents:
    """The latest events of one city, by asset name."""

    reported: dict[str, AssetEvent] = field(default_factory=dict)
    """Materializations of the computed assets, and observations of the sources."""
    planned: dict[str, AssetEvent] = field(default_factory=dict)
    """The events with which a run announces that it will materialize an asset."""
    source_reads: dict[str, AssetEvent] = field(default_factory=dict)
    """Materializations of the sources, which record when a step read them."""

    def is_synced(self, asset: str, data_version: str | None) -> bool:
        """Return whether the UI shows `asset` at `data_version`, and neither as failed nor as unsynced."""
        latest_event = self.reported.get(asset)
        if latest_event is None or latest_event.data_version != data_version or not latest_event.has_current_code:
            return False
        predecessors = [self.planned.get(asset), *map(self.reported.get, ASSET_DEPENDENCIES[asset])]
        return all(event.id < latest_event.id for event in predecessors if event)


def fetch_city_events(
    instance: dg.DagsterInstance, namespace: Namespace, cities: Collection[str]
) -> dict[str, CityEvents]:
    """Return the latest events of each of `cities`."""
    events = {city: CityEvents() for city in cities}
    code_versions = {namespace.get_asset_key(asset): version for asset, version in compute_code_versions().items()}
    for key, city, event_type, event in internals.fetch_latest_events(
        instance, namespace.asset_names_by_key, cities, code_versions
    ):
        asset = namespace.asset_names_by_key[key]
        if event_type == internals.MATERIALIZATION_PLANNED:
            events[city].planned[asset] = event
        elif event_type == internals.MATERIALIZATION and asset in SOURCE_DESCRIPTIONS:
            events[city].source_reads[asset] = event
        else:
            events[city].reported[asset] = event
    return events
