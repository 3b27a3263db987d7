"""Celery workers that execute one run at a time and support termination."""

import os
import signal
import socket
import threading
from collections.abc import Sequence
from typing import Any

import dagster as dg
from celery import signals
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG
from dagster_celery.tasks import create_execute_job_task

from geoassets.common.errors import UserError
from geoassets.defs.instance import open_instance
from geoassets.defs.internals import get_task_run_id
from geoassets.defs.run_monitoring import WORKER_TAG, has_worker
from geoassets.storage.data_directory import DATA_DIRECTORY_VARIABLE, DataDirectory

_POLL_SECONDS = 0.5


class StoppableLauncher(CeleryRunLauncher):
    """A launcher that terminates a run by setting its status, which the worker polls.

    Celery cannot stop a task in the worker pool that we use, `--pool=solo`.
    """

    @property
    def supports_check_run_worker_health(self) -> bool:
        """Return False, since a task's state does not tell whether its worker is alive. See `run_monitoring`."""
        return False

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if run is None or run.is_finished:
            return False
        self._instance.report_run_canceling(run)
        if run.status == dg.DagsterRunStatus.STARTING:  # No worker has it, and none starts a cancelled run.
            self._instance.report_run_canceled(run)
        return True


def run_worker(data_directory: DataDirectory, queues: Sequence[str]) -> None:
    """Run a Celery worker on `queues`, or on the launcher's default queue, until it is stopped."""
    os.environ |= {"DAGSTER_HOME": str(data_directory.dagster_home), DATA_DIRECTORY_VARIABLE: str(data_directory.root)}
    with open_instance(data_directory) as instance:
        launcher = instance.run_launcher
        if not isinstance(launcher, CeleryRunLauncher):
            raise UserError(
                f"{data_directory.root / 'dagster.yaml'} must set run_launcher to CeleryRunLauncher. "
                "See docs/deployment.md."
            )
        create_execute_job_task(launcher.celery)
        watcher = _TerminationWatcher(instance)
        signals.task_prerun.connect(watcher.start_watching)
        signals.task_postrun.connect(watcher.stop_watching)
        # The solo pool does not fork, which neither polars nor CUDA would survive.
        options = [
            "--pool=solo",
            "--prefetch-multiplier=1",
            "--loglevel=INFO",
            f"--hostname=geoassets-{os.getpid()}@%h",
        ]
        launcher.celery.worker_main(["worker", *options, f"--queues={','.join(queues or [launcher.default_queue])}"])


class _TerminationWatcher:
    """A thread that raises SIGINT in this process when its run is terminated, as Dagster's default launcher does."""

    def __init__(self, instance: dg.DagsterInstance) -> None:
        self.instance = instance

    def start_watching(self, kwargs: dict[str, Any], **_: Any) -> None:
        self.stop_event = threading.Event()
        arguments = (get_task_run_id(kwargs), signal.getsignal(signal.SIGINT))
        self.thread = threading.Thread(target=self._poll_run, args=arguments, daemon=True)
        self.thread.start()

    def stop_watching(self, **_: Any) -> None:
        self.stop_event.set()
        self.thread.join()

    def _poll_run(self, run_id: str, celery_sigint_handler: object) -> None:
        is_terminated = False
        while not self.stop_event.wait(_POLL_SECONDS) and (run := self.instance.get_run_by_id(run_id)):
            # Dagster rewrites the whole run to add a tag, so add `WORKER_TAG` only after the launcher's tag.
            if not has_worker(run) and DAGSTER_CELERY_TASK_ID_TAG in run.tags:
                self.instance.add_run_tags(run_id, {WORKER_TAG: f"{socket.gethostname()}:{os.getpid()}:{run_id}"})
            is_terminated |= run.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)
            # Unless Dagster's handler is installed, the signal would stop the whole worker.
            if is_terminated and signal.getsignal(signal.SIGINT) != celery_sigint_handler:
                if run.status == dg.DagsterRunStatus.STARTED:  # It was terminated while its code was being loaded.
                    self.instance.report_run_canceling(run)
                signal.raise_signal(signal.SIGINT)
                return
