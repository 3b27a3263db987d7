"""Failing the runs whose process has died.

Dagster's run monitoring handles start and cancel timeouts. It cannot detect a dead process: its default launcher has
no health check, and Celery reports a killed worker's task as started. The city's lock is a reliable signal, since
the system releases it when the process dies.
"""

import time

import dagster as dg

from geoassets.defs.namespace import CITY_TAG, Namespace
from geoassets.storage.store import CityStore

WORKER_TAG = "geoassets/worker"
"""`HOST:PID:RUN_ID` of the Celery worker that has taken the run. A re-execution inherits its parent's value."""
_SILENCE_TIMEOUT_SECONDS = 20
_WORKER_START_TIMEOUT_SECONDS = 600
_RunStatus = dg.DagsterRunStatus
_LAUNCHED_STATUSES = [_RunStatus.STARTING, _RunStatus.STARTED, _RunStatus.CANCELING]


def find_active_cities(instance: dg.DagsterInstance, namespace: Namespace, code_location: str | None) -> set[str]:
    """Return the cities that have a queued or running run."""
    runs = instance.get_runs(dg.RunsFilter(statuses=[_RunStatus.QUEUED, *_LAUNCHED_STATUSES]))
    return {run.tags[CITY_TAG] for run in runs if namespace.owns_run(run, code_location)}


def has_worker(run: dg.DagsterRun) -> bool:
    """Return whether a Celery worker has taken `run`."""
    return run.tags.get(WORKER_TAG, "").endswith(run.run_id)


def fail_dead_runs(instance: dg.DagsterInstance, namespace: Namespace, code_location: str | None) -> None:
    """Fail or cancel each run of `namespace` whose process has died. It would block its city and the run queue."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=_LAUNCHED_STATUSES)):
        run = record.dagster_run
        if namespace.owns_run(run, code_location) and _is_dead(instance, namespace, record, code_location):
            if run.status == _RunStatus.CANCELING:
                instance.report_run_canceled(run)
            else:
                instance.report_run_failed(run, "The run's process exited unexpectedly.")


def _is_dead(
    instance: dg.DagsterInstance, namespace: Namespace, record: dg.RunRecord, code_location: str | None
) -> bool:
    """Return whether the run has had no event for `_SILENCE_TIMEOUT_SECONDS` and its city's lock is free.

    A live step either holds that lock or waits for its holder. A starting run is dead only if a worker took it more
    than `_WORKER_START_TIMEOUT_SECONDS` ago.
    """
    run, updated_at = record.dagster_run, record.update_timestamp.timestamp()
    if run.status == _RunStatus.STARTING:  # It may wait for a worker without limit.
        return has_worker(run) and time.time() - updated_at > _WORKER_START_TIMEOUT_SECONDS
    entries = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    if time.time() - max([updated_at, *(entry.timestamp for entry in entries)]) <= _SILENCE_TIMEOUT_SECONDS:
        return False
    # Under a host deployment's executor, the run may be waiting for a worker between its steps.
    is_in_step = namespace.owns_job(run, code_location) or any(
        step.start_time and not step.end_time for step in instance.get_run_step_stats(run.run_id)
    )
    return is_in_step and not CityStore(namespace.get_data_directory(), run.tags[CITY_TAG]).is_locked()
