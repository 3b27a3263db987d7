"""Differences between Dagster's events and the store, and between the store and a city's files."""

from geoassets.assets.graph import SCHEMAS
from geoassets.defs.events import CityEvents
from geoassets.defs.lineage import ASSET_DEPENDENCIES, BENCHMARK_TABLES, PUBLICATION_ASSET, compute_data_version
from geoassets.defs.reports import compute_publication_version
from geoassets.pipeline.benchmark_staleness import describe_benchmark_staleness
from geoassets.pipeline.staleness import CityState
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.publish import get_sql_errors, is_snapshot_current


def find_due_assets(state: CityState, events: CityEvents, retry_incomplete: bool) -> list[str]:
    """Return the assets that are stale, or that the UI shows as missing, failed or unsynced, in dependency order.

    With `retry_incomplete`, an incomplete result counts as stale.
    """
    due_assets = set(state.find_stale_assets(retry_incomplete)) | (
        set() if state.is_committed() else {PUBLICATION_ASSET}
    )
    data_versions = {name: compute_data_version(record) for name, record in state.records.items()}
    data_versions[PUBLICATION_ASSET] = compute_publication_version(state)
    ordered_assets = [*(step.name for step in state.steps), PUBLICATION_ASSET]
    for name in ordered_assets:
        if due_assets.intersection(ASSET_DEPENDENCIES[name]) or not events.is_synced(name, data_versions.get(name)):
            due_assets.add(name)
    return [name for name in ordered_assets if name in due_assets]


def find_database_problem(data_directory: DataDirectory) -> str | None:
    """Return why the database is out of date for all cities, or None if it is current."""
    if not is_snapshot_current(data_directory, SCHEMAS):
        return "the database lacks a change to sql/ or to the stored tables"
    return " ".join(get_sql_errors(data_directory)).rstrip(".") or None


def find_stale_reasons(state: CityState, database_problem: str | None) -> dict[str, str]:
    """Return the reason for each out-of-date asset. `database_problem` is the result of `find_database_problem`."""
    reasons = {name: str(staleness) for name, staleness in state.find_stale_assets(retry_incomplete=False).items()}
    if reasons:
        reasons[PUBLICATION_ASSET] = "some assets are stale"
    elif state.records != state.store.read_records("manifest"):
        reasons[PUBLICATION_ASSET] = "what was built since is not published"
    elif database_problem:
        reasons[PUBLICATION_ASSET] = database_problem
    stale_input = next((name for name in ASSET_DEPENDENCIES[BENCHMARK_TABLES[0]] if name in reasons), None)
    if reason := f"follows {stale_input}" if stale_input else describe_benchmark_staleness(state.store, state.settings):
        reasons |= dict.fromkeys(BENCHMARK_TABLES, reason)
    return reasons
