"""Reporting a city's events outside a run: for its sources, for the sensors and for the command line."""

from collections.abc import Collection, Mapping
from functools import cached_property

import dagster as dg

from geoassets.defs import internals
from geoassets.defs.drift import find_stale_reasons
from geoassets.defs.events import CityEvents, fetch_city_events
from geoassets.defs.internals import AssetEvent
from geoassets.defs.lineage import (
    ASSET_DEPENDENCIES,
    BENCHMARK_TABLES,
    SOURCE_DESCRIPTIONS,
    UP_TO_DATE_CHECK,
    compute_code_versions,
    compute_data_version,
    compute_source_versions,
)
from geoassets.defs.metadata import build_source_metadata, build_timing_metadata
from geoassets.defs.namespace import Namespace
from geoassets.defs.reports import MaterializationReport, build_table_report
from geoassets.pipeline.staleness import CityState
from geoassets.pipeline.timing import Timing
from geoassets.schemas.benchmark import BENCHMARK_SCHEMAS


class CityReporter:
    """A writer of one city's events. It caches the latest events, so use it for one operation only."""

    def __init__(self, instance: dg.DagsterInstance, namespace: Namespace, city: str) -> None:
        self.instance, self.namespace, self.city = instance, namespace, city

    @cached_property
    def events(self) -> CityEvents:
        """Return the city's latest events."""
        return fetch_city_events(self.instance, self.namespace, [self.city])[self.city]

    def report_state(
        self, state: CityState, database_problem: str | None, benchmark_timing: Timing | None = None
    ) -> dict[str, str]:
        """Report changed sources, new benchmark tables and stale assets. Return the reason for each stale asset."""
        self.observe_sources(state)
        reasons = find_stale_reasons(state, database_problem)
        self._report_benchmark(state, BENCHMARK_TABLES[0] not in reasons, benchmark_timing)
        self.report_staleness(reasons)
        return reasons

    def observe_sources(self, state: CityState) -> None:
        """Report an observation of each source whose data version has changed."""
        observations, has_changed = self.events.reported, False
        for name, version in compute_source_versions(state).items():
            if name not in observations or observations[name].data_version != version:
                metadata, tags = build_source_metadata(state, name), {internals.DATA_VERSION_TAG: version}
                self.instance.report_runless_asset_event(
                    dg.AssetObservation(
                        self.namespace.get_asset_key(name), metadata=metadata, partition=self.city, tags=tags
                    )
                )
                has_changed = True
        if has_changed:
            del self.events

    def report_source_reads(self, state: CityState, asset: str) -> None:
        """Report a materialization of each source of `asset` that has not been read at its observed version."""
        for name in SOURCE_DESCRIPTIONS.keys() & ASSET_DEPENDENCIES[asset]:
            observation, last_read = self.events.reported[name], self.events.source_reads.get(name)
            if last_read is None or last_read.data_version != observation.data_version:
                metadata = build_source_metadata(state, name) | {"read_by": asset}
                tags = {internals.DATA_VERSION_TAG: str(observation.data_version)}
                self.instance.report_runless_asset_event(
                    dg.AssetMaterialization(
                        self.namespace.get_asset_key(name), metadata=metadata, partition=self.city, tags=tags
                    )
                )
                self.events.source_reads[name] = observation

    def report_staleness(self, reasons: Mapping[str, str], assets: Collection[str] = ASSET_DEPENDENCIES) -> set[str]:
        """Fail the check `up_to_date` for each of `assets` that has an entry in `reasons`, and pass it for the rest.

        Returns the assets that were skipped because an unfinished run will evaluate them.
        """
        failure_messages = {}
        for name in assets:
            job = self.namespace.qualify_name("benchmark" if name in BENCHMARK_TABLES else "refresh")
            failure_message = f"Run the job {job}. Out of date: {reasons[name]}." if name in reasons else None
            failure_messages[dg.AssetCheckKey(self.namespace.get_asset_key(name), UP_TO_DATE_CHECK)] = failure_message
        return self.report_checks(failure_messages)

    def report_checks(self, failure_messages: Mapping[dg.AssetCheckKey, str | None]) -> set[str]:
        """Report each check result that the UI does not show yet. A None in `failure_messages` means passed.

        Returns the assets that were skipped because an unfinished run will evaluate them. A run writes its result to
        the row that it created when it was planned, so any result that is reported in between would hide it.
        """
        latest_checks = internals.fetch_latest_checks(self.instance, failure_messages, self.city)
        planning_run_ids = [*{run_id for run_id, evaluation in latest_checks.values() if evaluation is None}]
        runs = self.instance.get_runs(dg.RunsFilter(run_ids=planning_run_ids)) if planning_run_ids else []
        unfinished_run_ids = {run.run_id for run in runs if not run.is_finished}
        pending_assets, evaluations = set(), []
        for check, failure_message in failure_messages.items():
            asset = self.namespace.asset_names_by_key[check.asset_key]
            run_id, shown_evaluation = latest_checks.get(check, (None, None))
            target_event = self.events.reported.get(asset)
            if shown_evaluation is None and run_id in unfinished_run_ids:
                pending_assets.add(asset)
            elif target_event and not _is_same_result(shown_evaluation, failure_message, target_event):
                evaluations.append(self._build_evaluation(check, failure_message, target_event))
        self._replace_checks(evaluations)
        return pending_assets

    def report_materialization(
        self, report: MaterializationReport, timing: Timing | None = None, code_version: str | None = None
    ) -> None:
        """Report an asset that was built outside a run, with its provenance and its `timing` if it was computed."""
        key, reported = self.namespace.get_asset_key(report.asset), self.events.reported
        tags = internals.build_version_tags(report.data_version, code_version or compute_code_versions()[report.asset])
        tags |= self.build_input_tags(ASSET_DEPENDENCIES[report.asset])
        metadata = report.metadata | build_timing_metadata(timing)
        if report.notes:
            metadata["notes"] = " ".join(report.notes)
        description = "Built outside Dagster, by the command line."
        self.instance.report_runless_asset_event(dg.AssetMaterialization(key, description, metadata, self.city, tags))
        [record] = self.instance.fetch_materializations(dg.AssetRecordsFilter(key, [self.city]), limit=1).records
        reported[report.asset] = AssetEvent(record.storage_id, record.run_id, record.timestamp, report.data_version)

    def build_input_tags(self, inputs: Collection[str]) -> dict[str, str]:
        """Return the provenance tags that point to the latest event of each of the assets `inputs`."""
        return internals.build_input_tags(
            {self.namespace.get_asset_key(name): self.events.reported.get(name) for name in inputs}
        )

    def repeat_hidden_failures(self) -> None:
        """Report each of the city's failed `up_to_date` checks again if another city has passed it since.

        An asset's overview shows only the latest result of a check, regardless of its partition.
        """
        checks = [dg.AssetCheckKey(self.namespace.get_asset_key(name), UP_TO_DATE_CHECK) for name in ASSET_DEPENDENCIES]
        latest_across_cities = internals.fetch_latest_checks(self.instance, checks, None)
        shown_as_passed = [check for check, (_, result) in latest_across_cities.items() if result and result.passed]
        latest_in_city = internals.fetch_latest_checks(self.instance, shown_as_passed, self.city)
        self._replace_checks([result for _, result in latest_in_city.values() if result and not result.passed])

    def _replace_checks(self, evaluations: Collection[dg.AssetCheckEvaluation]) -> None:
        internals.delete_runless_checks(self.instance, [result.asset_check_key for result in evaluations], self.city)
        for evaluation in evaluations:
            self.instance.report_runless_asset_event(evaluation)

    def _build_evaluation(
        self, check: dg.AssetCheckKey, failure_message: str | None, target_event: AssetEvent
    ) -> dg.AssetCheckEvaluation:
        return dg.AssetCheckEvaluation(
            check.asset_key,
            check.name,
            passed=not failure_message,
            target_materialization_data=internals.build_check_target(target_event),
            severity=dg.AssetCheckSeverity.WARN,
            description=failure_message,
            partition=self.city,
        )

    def _report_benchmark(self, state: CityState, is_current: bool, timing: Timing | None) -> None:
        """Report the stored benchmark tables, since the command line's benchmark is too slow for a run to repeat."""
        records = {} if state.store.is_corrupt("benchmark") else state.store.read_records("benchmark")
        for schema in BENCHMARK_SCHEMAS:
            name = schema.get_table_name()
            if name not in records:
                continue
            version, latest_event = compute_data_version(records[name]), self.events.reported.get(name)
            is_reported = (
                self.events.is_synced(name, version)
                if is_current
                else latest_event and latest_event.data_version == version
            )
            if timing or not is_reported:
                report = build_table_report(state.store, schema, records[name])
                self.report_materialization(report, timing, None if is_current else "outdated")


def _is_same_result(
    evaluation: dg.AssetCheckEvaluation | None, failure_message: str | None, target_event: AssetEvent
) -> bool:
    if evaluation is None or evaluation.target_materialization_data is None:
        return False
    return (
        evaluation.description == failure_message
        and evaluation.target_materialization_data.storage_id == target_event.id
    )
