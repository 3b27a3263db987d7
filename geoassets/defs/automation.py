"""The sensors and the schedule that refresh cities and report their staleness to the UI."""

import json
import os
import time
from contextlib import suppress
from itertools import takewhile
from typing import Any

import dagster as dg

from geoassets.assets.graph import SCHEMAS, STEPS
from geoassets.common.errors import UserError, format_error
from geoassets.common.hashes import hash_values
from geoassets.defs.city_run import FILES_SIGNATURE_TAG
from geoassets.defs.drift import find_database_problem, find_due_assets
from geoassets.defs.events import CityEvents, fetch_city_events
from geoassets.defs.lineage import PUBLICATION_ASSET
from geoassets.defs.namespace import Namespace
from geoassets.defs.reporter import CityReporter
from geoassets.defs.run_monitoring import fail_dead_runs, find_active_cities
from geoassets.defs.run_retention import RUNS_KEPT_PER_CITY, fetch_finished_runs, sync_city_partitions
from geoassets.inputs.file_groups import is_picture
from geoassets.pipeline.staleness import CityState
from geoassets.storage.publish import get_sql_errors, publish_snapshot
from geoassets.storage.published import list_published_cities
from geoassets.storage.store import CityStore

TICK_SECONDS = 10
TRUNCATED_FILE_DEBOUNCE_SECONDS = 3600
"""The debounce for a file that may be a stalled copy. Publishing it would erase the users in its missing rows."""
INPUTS_HASH_TAG = "geoassets/inputs"
"""A hash of everything that determines a run's outcome. A failed or terminated run is not repeated until it changes."""
QUEUE_TAG = "dagster-celery/queue"
_MAX_KILLED_RUN_ATTEMPTS = 3
_EMBEDDING_ASSETS = {"picture_features", "new_poi_picture_features"}
_RunStatus = dg.DagsterRunStatus
_SENSOR_RUNNING = dg.DefaultSensorStatus.RUNNING


def define_refresh_sensor(namespace: Namespace, job: Any) -> dg.SensorDefinition:
    """Return the `changed_cities` sensor, which requests runs of `job`."""

    @dg.sensor(
        name=namespace.qualify_name("changed_cities"),
        job=job,
        minimum_interval_seconds=TICK_SECONDS,
        default_status=_SENSOR_RUNNING,
    )
    def changed_cities(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Build new cities and those whose files changed, and publish city removals and changes to sql/."""
        if (data_directory := namespace.get_data_directory()).database.exists():
            try:
                for notice in publish_snapshot(data_directory, SCHEMAS).notices:
                    context.log.warning(notice)
            except UserError as error:
                context.log.warning(str(error))
        origin = context.code_location_origin
        requests, skip_reasons = _build_run_requests(
            context.instance, namespace, origin.location_name if origin else None, retry_failed=False
        )
        return dg.SensorResult(requests, skip_reason=None if requests else " ".join(skip_reasons) or "Nothing is due.")

    return changed_cities


def define_observation_sensor(namespace: Namespace) -> dg.SensorDefinition:
    """Return the `observe_cities` sensor, which reports source versions and staleness."""

    @dg.sensor(
        name=namespace.qualify_name("observe_cities"),
        minimum_interval_seconds=TICK_SECONDS,
        default_status=_SENSOR_RUNNING,
    )
    def observe_cities(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Mark the assets that are stale after a change to a city's files or settings. No run is started."""
        origin = context.code_location_origin
        cursor_by_city = json.loads(context.cursor or "{}")
        code_location = origin.location_name if origin else None
        cities = sync_city_partitions(context.instance, namespace, code_location)
        idle_cities = sorted(set(cities) - find_active_cities(context.instance, namespace, code_location))
        database_problem = find_database_problem(namespace.get_data_directory()) if idle_cities else None
        for city, events in fetch_city_events(context.instance, namespace, idle_cities).items():
            store = CityStore(namespace.get_data_directory(), city)
            reporter = CityReporter(context.instance, namespace, city)
            records = [*store.read_records("built").values(), *store.read_published_records().values()]
            state_hash = hash_values(compute_inputs_hash(store), [*map(vars, records)], vars(events), database_problem)
            if store.is_locked():
                continue
            previous_entry = cursor_by_city.get(city)
            if not isinstance(previous_entry, dict) or previous_entry["hash"] != state_hash:
                try:
                    stale_reasons = reporter.report_state(CityState(store, STEPS), database_problem)
                except (UserError, OSError) as error:
                    stale_reasons = {PUBLICATION_ASSET: format_error(error).rstrip(".")}
                    reporter.report_staleness(stale_reasons, [PUBLICATION_ASSET])
                cursor_by_city[city] = {"hash": state_hash, "is_stale": bool(stale_reasons)}
            elif previous_entry["is_stale"]:
                reporter.repeat_hidden_failures()
        cursor = json.dumps({city: cursor_by_city[city] for city in cities if city in cursor_by_city})
        return dg.SensorResult(skip_reason="Staleness is reported in each asset's up_to_date check.", cursor=cursor)

    return observe_cities


def define_daily_schedule(namespace: Namespace, job: Any) -> dg.ScheduleDefinition:
    """Return the `daily_refresh` schedule, which requests runs of `job`."""

    @dg.schedule(
        name=namespace.qualify_name("daily_refresh"),
        job=job,
        cron_schedule="0 4 * * *",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def daily_refresh(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest]:
        """Refresh every stale city at 04:00 UTC, and retry failed or incomplete assets."""
        return _build_run_requests(context.instance, namespace, None, retry_failed=True)[0]

    return daily_refresh


def compute_inputs_hash(store: CityStore) -> str:
    """Return a hash of the city's file signature, the steps' versions and the errors of the user's SQL."""
    signature = None
    with suppress(UserError, OSError):
        signature = store.scan_inputs().signature
    return hash_values(signature, [step.versions for step in STEPS], get_sql_errors(store.data_directory))


def _build_run_requests(
    instance: dg.DagsterInstance, namespace: Namespace, code_location: str | None, retry_failed: bool
) -> tuple[list[dg.RunRequest], list[str]]:
    """Return a run request for each idle city with due assets, and the reason for each skipped city.

    `retry_failed` also requests the cities whose last run failed or left an incomplete asset.
    """
    data_directory = namespace.get_data_directory()
    cities = sync_city_partitions(instance, namespace, code_location)
    fail_dead_runs(instance, namespace, code_location)
    active_cities = find_active_cities(instance, namespace, code_location)
    # The scripts in sql/ belong to no city, so the first city's publication reports their errors.
    sql_error_cities = list_published_cities(data_directory)[:1] if get_sql_errors(data_directory) else []
    requests, skip_reasons = [], []
    for city, events in fetch_city_events(instance, namespace, sorted(set(cities) - active_cities)).items():
        store = CityStore(data_directory, city)
        if store.is_locked():
            continue
        request = _build_run_request(namespace, store, events, retry_failed, city in sql_error_cities)
        if request is None:
            continue
        if _is_copy_in_progress(store):
            skip_reasons.append(f"{city}: a file looks truncated. Finish copying it, or run `geoassets refresh`.")
            continue
        runs = fetch_finished_runs(instance, namespace, city, code_location, RUNS_KEPT_PER_CITY)
        if reason := _find_skip_reason(runs, request, retry_failed):
            skip_reasons.append(f"{city}: {reason}")
        else:
            requests.append(request)
    return requests, skip_reasons


def _build_run_request(
    namespace: Namespace, store: CityStore, events: CityEvents, retry_failed: bool, must_publish: bool
) -> dg.RunRequest | None:
    """Return a run request, or None if nothing is due or the city's files changed in the last `TICK_SECONDS`."""
    tags = {INPUTS_HASH_TAG: compute_inputs_hash(store)}
    due_assets = [PUBLICATION_ASSET]
    with suppress(UserError, OSError):  # The run fails with the same error, and shows it.
        files = store.scan_inputs()
        if time.time() - files.changed_at < TICK_SECONDS:
            return None
        tags[FILES_SIGNATURE_TAG] = files.signature
        state = CityState(store, STEPS, files)
        due_assets = find_due_assets(state, events, retry_failed)
        if not due_assets and must_publish:
            due_assets = [PUBLICATION_ASSET]
        gpu_queue = os.environ.get("GEOASSETS_GPU_QUEUE")
        if (
            gpu_queue
            and state.find_stale_assets(retry_failed).keys() & _EMBEDDING_ASSETS
            and any(map(is_picture, files.stat_signatures))
        ):
            tags[QUEUE_TAG] = gpu_queue
    if not due_assets:
        return None
    return dg.RunRequest(
        partition_key=store.city, asset_selection=list(map(namespace.get_asset_key, due_assets)), tags=tags
    )


def _is_copy_in_progress(store: CityStore) -> bool:
    """Return whether a file looks truncated, and the city changed in the last `TRUNCATED_FILE_DEBOUNCE_SECONDS`."""
    with suppress(UserError, OSError):  # The run fails with the same error, and shows it.
        files = store.scan_inputs()
        return time.time() - files.changed_at < TRUNCATED_FILE_DEBOUNCE_SECONDS and files.has_truncated_file()
    return False


def _find_skip_reason(runs: list[dg.DagsterRun], request: dg.RunRequest, retry_failed: bool) -> str | None:
    """Return why `request` must be skipped, or None. `runs` are the city's finished runs, latest first.

    A run whose process died is repeated, up to `_MAX_KILLED_RUN_ATTEMPTS` attempts. A run that a user terminated is
    repeated only after its inputs change. A failed run is repeated after its inputs change, or with `retry_failed`,
    which the daily schedule sets.
    """
    relevant_runs = (run for run in runs if INPUTS_HASH_TAG in run.tags or run.is_success)
    unsuccessful_runs = list(
        takewhile(
            lambda run: not run.is_success and run.tags[INPUTS_HASH_TAG] == request.tags[INPUTS_HASH_TAG], relevant_runs
        )
    )
    if unsuccessful_runs and unsuccessful_runs[0].status == _RunStatus.CANCELED:
        return "its run was terminated, and no new run starts until its files change."
    if not retry_failed and unsuccessful_runs and unsuccessful_runs[0].tags.get("dagster/will_retry") == "true":
        return f"Dagster will retry run {unsuccessful_runs[0].run_id[:8]}."
    has_failed = any(run.tags.get("dagster/failure_reason") == "STEP_FAILURE" for run in unsuccessful_runs[:1])
    if not retry_failed and (has_failed or len(unsuccessful_runs) >= _MAX_KILLED_RUN_ATTEMPTS):
        return f"run {unsuccessful_runs[0].run_id[:8]} failed; see its logs. It is retried when its files change."
    return None
