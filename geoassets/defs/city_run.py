"""The resource that the steps of a run share: the city's lock, its build state, and the reporting after the steps."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import dagster as dg

from geoassets.assets.graph import STEPS
from geoassets.common.errors import UserError, format_error
from geoassets.defs.drift import find_database_problem, find_stale_reasons
from geoassets.defs.lineage import ASSET_DEPENDENCIES, PUBLICATION_ASSET, SOURCE_DESCRIPTIONS, UP_TO_DATE_CHECK
from geoassets.defs.metadata import build_timing_metadata
from geoassets.defs.namespace import Namespace
from geoassets.defs.reporter import CityReporter
from geoassets.defs.reports import MaterializationReport
from geoassets.defs.run_retention import prune_runs_and_events
from geoassets.pipeline.build import CityBuild
from geoassets.pipeline.staleness import StaleCause, Staleness
from geoassets.pipeline.step import select_with_ancestors
from geoassets.pipeline.timing import Timing
from geoassets.storage.store import CityStore

FILES_SIGNATURE_TAG = "geoassets/files"
"""`CityFiles.signature` when the sensor or the schedule requested the run. The run fails if it has changed."""
_RETRY_NUMBER_TAG = "dagster/retry_number"
_MAX_LISTED_ASSETS = 3


class RunError(dg.Failure):
    """A step failure with a one-line message. The UI prints an error's module and name before its message."""

    __module__ = "geoassets"


class CityRun:
    """The steps of one run that execute in one process.

    The first step takes the city's lock, which is held until Dagster tears the resource down. The in-process executor
    therefore locks and loads the city once. An executor with a process per step does so for each step, and each step
    then verifies its ancestors again, since another refresh may have run in between.
    """

    def __init__(self, namespace: Namespace, exit_stack: ExitStack) -> None:
        self._namespace, self._exit_stack = namespace, exit_stack
        self._build: CityBuild | None = None
        self._reporter: CityReporter | None = None
        self._fresh_assets: set[str] = set()
        self._materialized_assets: set[str] = set()

    @contextmanager
    def open_build(self, context: dg.AssetExecutionContext) -> Iterator[CityBuild]:
        """Yield the build of the run's city, locked. A `UserError` or `OSError` fails the step without retries."""
        try:
            if self._build is None:
                data_directory = self._namespace.get_data_directory()
                store = CityStore(data_directory, *data_directory.select_cities([context.partition_key]))
                self._exit_stack.enter_context(store.create_lock())
                self._build = CityBuild(store, STEPS)
            state = self._build.state
            if self._reporter is None:
                self._reporter = CityReporter(context.instance, self._namespace, state.store.city)
                self._reporter.observe_sources(state)
            _check_files_signature(context.run, state.files.signature)
            yield self._build
        except (UserError, OSError) as error:
            raise RunError(format_error(error), allow_retries=False) from None

    def check_ancestors_fresh(self, asset: str) -> None:
        """Raise `UserError` if an asset from which `asset` is computed is stale."""
        assert self._build is not None
        for step in select_with_ancestors(STEPS, ASSET_DEPENDENCIES[asset]):
            if step.name not in self._fresh_assets and self._build.state.get_staleness(step, retry_incomplete=False):
                hint = format_stale_message(
                    self._build.state.find_stale_assets(retry_incomplete=False), self._namespace
                )
                raise UserError(f"{hint} {asset} was not computed, since its inputs are out of date.")
            self._fresh_assets.add(step.name)

    def build_result(
        self, context: dg.AssetExecutionContext, report: MaterializationReport, timing: Timing | None
    ) -> dg.MaterializeResult:
        """Log the notes of `report`, and return it as a materialization with the selected checks."""
        assert self._build is not None and self._reporter is not None
        key = self._namespace.get_asset_key(report.asset)
        failure_messages = {
            dg.AssetCheckKey(key, name): failure_message for name, failure_message in report.failure_messages.items()
        }
        for note in report.notes:
            context.log.warning(note)
        self._reporter.report_source_reads(self._build.state, report.asset)
        self._materialized_assets.add(report.asset)
        return dg.MaterializeResult(
            asset_key=key,
            data_version=dg.DataVersion(report.data_version),
            metadata=report.metadata | build_timing_metadata(timing),
            # Dagster read the inputs' versions before the step began, and so before the sources were observed.
            tags=self._reporter.build_input_tags(SOURCE_DESCRIPTIONS.keys() & ASSET_DEPENDENCIES[report.asset]),
            check_results=[
                _build_check_result(check, failure_message)
                for check, failure_message in failure_messages.items()
                if check in context.selected_asset_check_keys
            ],
        )

    def evaluate_standalone_checks(self, context: dg.AssetExecutionContext) -> Iterator[dg.AssetCheckResult]:
        """Yield the result of each check that was selected without its asset."""
        assert self._build is not None
        state = self._build.state
        checks = [key for key in context.selected_asset_check_keys if key.asset_key not in context.selected_asset_keys]
        stale_reasons = find_stale_reasons(state, find_database_problem(state.store.data_directory)) if checks else {}
        for check in checks:
            asset = self._namespace.asset_names_by_key[check.asset_key]
            warnings = state.records[asset].warnings if asset in state.records else {}
            yield _build_check_result(
                check, stale_reasons.get(asset) if check.name == UP_TO_DATE_CHECK else warnings.get(check.name)
            )

    def report_outcome(self, context: dg.InitResourceContext) -> None:
        """Update the check `up_to_date` on the assets outside the run, and delete the city's old runs and events."""
        if self._build is None or self._reporter is None:
            return
        assert context.run is not None and context.log is not None
        state, instance = self._build.state, self._reporter.instance
        is_published = PUBLICATION_ASSET in self._materialized_assets
        stale_reasons = find_stale_reasons(
            state, None if is_published else find_database_problem(state.store.data_directory)
        )
        pending_assets = CityReporter(instance, self._namespace, state.store.city).report_staleness(stale_reasons)
        if self._materialized_assets and PUBLICATION_ASSET in stale_reasons and PUBLICATION_ASSET not in pending_assets:
            stale_assets = state.find_stale_assets(retry_incomplete=False)
            hint = (
                format_stale_message(stale_assets, self._namespace)
                if stale_assets
                else f"Materialize {PUBLICATION_ASSET}."
            )
            context.log.warning(f"{hint} The database does not contain this run's results yet.")
        origin = context.run.remote_job_origin
        prune_runs_and_events(instance, self._namespace, state.store, origin.location_name if origin else None)


def define_city_run_resource(namespace: Namespace) -> dg.ResourceDefinition:
    """Return the resource that gives each process of a run its `CityRun`."""

    @dg.resource(description="Holds the lock and the state of the run's city.")
    def open_city_run(context: dg.InitResourceContext) -> Iterator[Any]:
        with ExitStack() as exit_stack:
            city_run = CityRun(namespace, exit_stack)
            yield city_run
            city_run.report_outcome(context)

    return open_city_run


def get_city_run(context: dg.AssetExecutionContext, namespace: Namespace) -> CityRun:
    """Return the `CityRun` of the step that `context` belongs to."""
    return getattr(context.resources, namespace.city_run_key)


def format_stale_message(stale_assets: Mapping[str, Staleness], namespace: Namespace) -> str:
    """Return a message with the job to run, up to `_MAX_LISTED_ASSETS` directly stale assets, and a count of others."""
    direct_causes = [
        f"{name} ({staleness})"
        for name, staleness in stale_assets.items()
        if staleness.cause is not StaleCause.UPSTREAM_STALE
    ]
    listed_causes = direct_causes[:_MAX_LISTED_ASSETS]
    remainder = f" and {len(stale_assets) - len(listed_causes)} more" if len(stale_assets) > len(listed_causes) else ""
    return f"Run the job {namespace.qualify_name('refresh')}. Stale: {', '.join(listed_causes)}{remainder}."


def _check_files_signature(run: dg.DagsterRun, signature: str) -> None:
    """Raise `UserError` if `run` was requested for another files `signature`, unless it is a manual re-execution."""
    is_manual_reexecution = run.parent_run_id and _RETRY_NUMBER_TAG not in run.tags
    if run.tags.get(FILES_SIGNATURE_TAG, signature) != signature and not is_manual_reexecution:
        raise UserError("Wait for the next run. The city's files changed after this one was requested.")


def _build_check_result(check: dg.AssetCheckKey, failure_message: str | None) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=check.asset_key,
        check_name=check.name,
        passed=not failure_message,
        severity=dg.AssetCheckSeverity.WARN,
        description=failure_message,
    )
