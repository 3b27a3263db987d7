"""Report the assets that the command line has built to Dagster, as runless materializations."""

import json
from collections.abc import Iterable, Mapping

import dagster as dg

from geoassets.assets.graph import STEPS
from geoassets.common.errors import UserError, format_error
from geoassets.defs.drift import find_database_problem, find_due_assets
from geoassets.defs.instance import open_instance
from geoassets.defs.lineage import PUBLICATION_ASSET
from geoassets.defs.namespace import Namespace
from geoassets.defs.reporter import CityReporter
from geoassets.defs.reports import MaterializationReport, build_publication_report, build_step_report
from geoassets.defs.run_retention import prune_runs_and_events, sync_city_partitions
from geoassets.pipeline.staleness import CityState
from geoassets.pipeline.timing import Timing
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.store import CityStore

_CODE_LOCATION = "geoassets"
"""The code location's name in `workspace.yaml`."""


def record_outcomes(data_directory: DataDirectory, messages: Iterable[str]) -> str | None:
    """Report the `messages` of an `OutcomeRecorder` to Dagster, and return the error message if that fails.

    Each message is the JSON array `[city, timings by asset]`, where `city` is null for the publication. A city's steps
    are reported when its message arrives, and publications after the last message, since the command publishes last.
    """
    try:
        with open_instance(data_directory) as instance:
            namespace = Namespace(data_directory.root)
            sync_city_partitions(instance, namespace, _CODE_LOCATION)
            timings_by_city: dict[str | None, dict[str, Timing]] = {}
            for city, timing_fields in map(json.loads, messages):
                timings = {asset: Timing(*values) for asset, values in timing_fields.items()}
                timings_by_city.setdefault(city, {}).update(timings)
                if city is not None:
                    with (store := CityStore(data_directory, city)).create_lock():
                        _report_steps(CityReporter(instance, namespace, city), store, timings)
            publication_timings = timings_by_city.pop(None, {})
            for city, timings in timings_by_city.items():
                with (store := CityStore(data_directory, str(city))).create_lock():
                    _report_publication(
                        CityReporter(instance, namespace, store.city), store, timings | publication_timings
                    )
                    prune_runs_and_events(instance, namespace, store, _CODE_LOCATION)
            # Sync again, to delete the partitions of the cities that the command has removed from the database.
            sync_city_partitions(instance, namespace, _CODE_LOCATION)
    except Exception as error:
        return format_error(error)
    return None


def _report_steps(reporter: CityReporter, store: CityStore, timings: Mapping[str, Timing]) -> None:
    try:
        state = CityState(store, STEPS)
        reporter.observe_sources(state)
        stale_assets = state.find_stale_assets(retry_incomplete=False)
    except (UserError, OSError):  # `_report_publication` reports the error.
        return
    due_assets = {*find_due_assets(state, reporter.events, retry_incomplete=False), *timings}
    reports: list[MaterializationReport] = []
    for step in STEPS:
        has_new_input = any(report.asset in step.upstream for report in reports)
        if step.name in stale_assets or not (step.name in due_assets or has_new_input):
            continue
        reports.append(report := build_step_report(state, step, step.name in timings))
        reporter.report_source_reads(state, step.name)
        reporter.report_materialization(report, timings.get(step.name))
    reporter.report_checks(
        {
            dg.AssetCheckKey(reporter.namespace.get_asset_key(report.asset), check): failure_message
            for report in reports
            for check, failure_message in report.failure_messages.items()
        }
    )


def _report_publication(reporter: CityReporter, store: CityStore, timings: Mapping[str, Timing]) -> None:
    try:
        state = CityState(store, STEPS)
        is_published = PUBLICATION_ASSET in timings and not state.needs_run(retry_incomplete=False)
        if is_published and PUBLICATION_ASSET in find_due_assets(state, reporter.events, retry_incomplete=False):
            reporter.report_materialization(build_publication_report(state), timings[PUBLICATION_ASSET])
        reporter.report_state(state, find_database_problem(store.data_directory), timings.get("benchmark"))
    except (UserError, OSError) as error:
        reporter.report_staleness({PUBLICATION_ASSET: format_error(error).rstrip(".")}, [PUBLICATION_ASSET])
