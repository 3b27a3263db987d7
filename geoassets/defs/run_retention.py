"""Retention and erasure of geoassets' partitions, runs and events. Those of a host deployment are not touched."""

import json
from collections import Counter
from pathlib import Path

import dagster as dg

from geoassets.assets.graph import STEPS
from geoassets.defs import internals
from geoassets.defs.events import fetch_city_events
from geoassets.defs.lineage import UP_TO_DATE_CHECK
from geoassets.defs.namespace import CITY_TAG, Namespace
from geoassets.storage.store import CityStore

RUNS_KEPT_PER_CITY = 10
"""The number of finished runs kept per city, and of runless events kept per asset, city and event type."""
_METRICS_RUNS_KEPT = 50
"""The limit that replaces `RUNS_KEPT_PER_CITY` for runs and events with model metrics, which the UI plots over time."""
_RunStatus = dg.DagsterRunStatus
_FINISHED_STATUSES = [_RunStatus.SUCCESS, _RunStatus.FAILURE, _RunStatus.CANCELED]


def fetch_finished_runs(
    instance: dg.DagsterInstance, namespace: Namespace, city: str, code_location: str | None, limit: int | None = None
) -> list[dg.DagsterRun]:
    """Return the finished runs of `city` that `namespace` owns, latest first."""
    runs = instance.get_runs(dg.RunsFilter(statuses=_FINISHED_STATUSES, tags={CITY_TAG: city}), limit=limit)
    return [run for run in runs if namespace.owns_run(run, code_location)]


def sync_city_partitions(instance: dg.DagsterInstance, namespace: Namespace, code_location: str | None) -> list[str]:
    """Add a partition for each city directory, erase the cities whose removal is published, and return the cities."""
    data_directory = namespace.get_data_directory()
    partitions_name = str(namespace.city_partitions.name)
    cities = data_directory.list_cities()
    if not cities and not data_directory.database.exists():  # The disk may be unmounted, so erase nothing.
        return []
    with data_directory.create_lock("dagster"):
        # A city stays in the store until its removal has been published.
        retained_cities = {*cities, *data_directory.list_stored_cities()}
        existing_partitions = set(instance.get_dynamic_partitions(partitions_name))
        # A deployment may have partitions of the same name, so those that we add are tracked.
        cursor_key = f"geoassets/partitions/{partitions_name}"
        tracked_partitions = set(json.loads(instance.run_storage.get_cursor_values({cursor_key}).get(cursor_key, "[]")))
        owned_partitions = (
            existing_partitions
            if Path(instance.root_directory).resolve() == data_directory.dagster_home
            else tracked_partitions
        )
        new_partitions = set(cities) - existing_partitions
        updated_partitions = (owned_partitions | new_partitions) & retained_cities
        if updated_partitions != tracked_partitions:
            instance.add_dynamic_partitions(partitions_name, sorted(new_partitions))
            for city in owned_partitions - retained_cities:
                instance.delete_dynamic_partition(partitions_name, city)
            instance.run_storage.set_cursor_values({cursor_key: json.dumps(sorted(updated_partitions))})
        for city in internals.fetch_recorded_partitions(instance, namespace.asset_names_by_key) - retained_cities:
            for run in fetch_finished_runs(instance, namespace, city, code_location):
                internals.delete_run(instance, run.run_id)
            internals.delete_partition(instance, namespace.asset_names_by_key, city)
            _vacuum_event_log(instance)
    return cities


def prune_runs_and_events(
    instance: dg.DagsterInstance, namespace: Namespace, store: CityStore, code_location: str | None
) -> None:
    """Delete the city's runs and events that exceed the retention limits or predate `store.read_erased_at()`.

    Each asset's latest event and its run are always kept.
    """
    erased_at = store.read_erased_at()
    has_erased_runs = _prune_runs(instance, namespace, store.city, code_location, erased_at)
    has_erased_events = _prune_events(instance, namespace, store.city, erased_at)
    if has_erased_runs or has_erased_events:
        _delete_superseded_checks(instance, namespace, store.city)
        _vacuum_event_log(instance)


def _prune_runs(
    instance: dg.DagsterInstance, namespace: Namespace, city: str, code_location: str | None, erased_at: float
) -> bool:
    """Delete old runs, and return whether any of them ended before `erased_at`."""
    required_run_ids = {
        event.run_id for event in fetch_city_events(instance, namespace, [city])[city].reported.values()
    }
    records = instance.get_run_records(dg.RunsFilter(statuses=_FINISHED_STATUSES, tags={CITY_TAG: city}))
    metrics_run_count, has_erased_runs = 0, False
    for index, record in enumerate(
        record for record in records if namespace.owns_run(record.dagster_run, code_location)
    ):
        run, predates_erasure = record.dagster_run, record.update_timestamp.timestamp() < erased_at
        has_metrics = run.is_success and _computes_metrics(run, namespace)
        metrics_run_count += has_metrics
        is_recent = index < RUNS_KEPT_PER_CITY or (has_metrics and metrics_run_count <= _METRICS_RUNS_KEPT)
        if run.run_id not in required_run_ids and (predates_erasure or not is_recent):
            internals.delete_run(instance, run.run_id)
            has_erased_runs |= predates_erasure
    return has_erased_runs


def _prune_events(instance: dg.DagsterInstance, namespace: Namespace, city: str, erased_at: float) -> bool:
    """Delete old runless events, and superseded events that predate `erased_at`. Return whether any predated it."""
    metrics_keys = {namespace.get_asset_key(step.name) for step in STEPS if step.extract_metrics}
    event_counts = Counter[tuple[dg.AssetKey, str]]()
    erased_ids, expired_ids = [], []
    for key, _, event_type, event in internals.fetch_event_history(instance, namespace.asset_names_by_key, city):
        newer_count = event_counts[key, event_type]
        event_counts[key, event_type] += 1
        limit = _METRICS_RUNS_KEPT if key in metrics_keys else RUNS_KEPT_PER_CITY
        if newer_count and event.timestamp < erased_at:
            erased_ids.append(event.id)
            if event.run_id != internals.NO_RUN_ID:  # The run is kept, since it has another asset's latest event.
                internals.delete_copied_metadata(instance, event.id)
        elif newer_count >= max(limit, 1) and event.run_id == internals.NO_RUN_ID:
            expired_ids.append(event.id)
    internals.delete_events(instance, erased_ids + expired_ids)
    return bool(erased_ids)


def _delete_superseded_checks(instance: dg.DagsterInstance, namespace: Namespace, city: str) -> None:
    """Delete the runless check results that a run has replaced, since they may quote an erased row."""
    checks = [
        dg.AssetCheckKey(namespace.get_asset_key(step.name), name)
        for step in STEPS
        for name in (*step.checks, UP_TO_DATE_CHECK)
    ]
    latest_checks = internals.fetch_latest_checks(instance, checks, city)
    superseded = [check for check, (run_id, _) in latest_checks.items() if run_id != internals.NO_RUN_ID]
    internals.delete_runless_checks(instance, superseded, city)


def _computes_metrics(run: dg.DagsterRun, namespace: Namespace) -> bool:
    metrics_keys = {namespace.get_asset_key(step.name) for step in STEPS if step.extract_metrics}
    return (
        bool(metrics_keys & run.asset_selection)
        if run.asset_selection
        else run.job_name == namespace.qualify_name("refresh")
    )


def _vacuum_event_log(instance: dg.DagsterInstance) -> None:
    """Vacuum the event log, unless it belongs to a host deployment."""
    if isinstance(instance.event_log_storage, internals.PooledEventLog):
        instance.event_log_storage.vacuum()
