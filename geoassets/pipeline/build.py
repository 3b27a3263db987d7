"""Computing a city's stale assets."""

import importlib
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from geoassets.common.blas import limit_blas_threads
from geoassets.common.errors import UserError, format_error
from geoassets.common.output import StepOutput
from geoassets.common.workspace import Workspace
from geoassets.config.section import Settings
from geoassets.pipeline.erasure import PLACE_TABLES, has_newly_withheld_places, purge_deleted_users
from geoassets.pipeline.input_guard import check_removed_files
from geoassets.pipeline.rename_detection import copy_state_if_renamed
from geoassets.pipeline.repair import repair_store
from geoassets.pipeline.staleness import FILES_FINGERPRINT_KEY, CityState, Staleness
from geoassets.pipeline.step import Step, extract_sections
from geoassets.pipeline.timing import Timing
from geoassets.storage.records import MaterializationRecord, RefreshAttempt
from geoassets.storage.removal import FIRST_HISTORY_STEP, erase_cached_pictures, is_rename_check_pending
from geoassets.storage.store import CityStore

_CONCURRENT_GROUPS = ("models", "evaluation")
"""The asset groups whose steps may run concurrently. Steps of other groups load whole inputs, so running two
concurrently could double a large city's peak memory."""
_MAX_CONCURRENT_INPUT_ROWS = 300_000
"""A step runs alone if any of its inputs has more rows than this limit, to bound peak memory."""


class CityBuild:
    """The build of one city in one run. The caller holds the city's lock."""

    def __init__(self, store: CityStore, steps: Sequence[Step], accept_removal: bool = False) -> None:
        """Create a build. `accept_removal` confirms that any missing input files were removed on purpose."""
        self._accept_removal = accept_removal
        self.store = store
        self.steps = steps
        self.timings: dict[str, Timing] = {}
        """The timing of each step that this build has computed, by name."""
        self._started_at = time.time()

    @cached_property
    def state(self) -> CityState:
        with self._record_failure(None):
            self.store.data_directory.create_store()
            repair_store(self.store)
            return CityState(self.store, self.steps)

    def compute_step_if_stale(self, step: Step) -> MaterializationRecord:
        """Return the record of `step`, computing it if it is stale. Its upstream steps must be up to date."""
        previous_attempt = self.store.read_attempt()
        if self._begin_step(step):
            with self._record_failure(step.name):
                self._complete_step(step, *self._compute_step(step))
            # Dagster continues with the steps that do not depend on a failed step. They must not clear its error.
            if (
                previous_attempt
                and previous_attempt.error
                and previous_attempt.asset in self.state.find_stale_assets(retry_incomplete=False)
            ):
                self.store.write_attempt(previous_attempt)
        return self.state.records[step.name]

    def compute_stale_steps(self, max_workers: int) -> None:
        """Compute all stale steps.

        Training and evaluation steps run on up to `max_workers` threads, since they spend much time in native code.
        """
        pending_steps = list(self.steps)
        running_steps: dict[Future[tuple[MaterializationRecord, Timing]], Step] = {}
        with limit_blas_threads(), ThreadPoolExecutor(max_workers) as pool:
            while pending_steps or running_steps:
                unfinished_names = {step.name for step in (*pending_steps, *running_steps.values())}
                step = next((step for step in pending_steps if unfinished_names.isdisjoint(step.upstream)), None)
                if step and len(running_steps) < (
                    max_workers if all(map(self._can_run_concurrently, (step, *running_steps.values()))) else 1
                ):
                    pending_steps.remove(step)
                    if self._begin_step(step):
                        _import_step_modules(step)
                        running_steps[pool.submit(self._compute_step, step)] = step
                else:
                    for future in wait(running_steps, return_when=FIRST_COMPLETED).done:
                        with self._record_failure(running_steps[future].name):
                            self._complete_step(running_steps.pop(future), *future.result())

    def commit_unless_stale(self) -> dict[str, Staleness]:
        """Commit the manifest and return `{}`; if assets became stale during the build, return those instead."""
        with self._record_failure(None):
            current_state = CityState(self.store, self.steps, self.state.files)
            if stale_assets := current_state.find_stale_assets(retry_incomplete=False):
                return stale_assets
            purge_deleted_users(self.store, current_state.records, self._started_at)
            current_hashes = {content_hash for _, content_hash in current_state.files.to_hash_cache().values()}
            erase_cached_pictures(self.store, self.store.read_content_hashes() - current_hashes)
            self.store.write_records("built", current_state.records)
            self.store.commit_records("manifest", current_state.records)
            self.store.write_hash_caches(current_state.files)
            self.store.write_attempt(None)
            return {}

    def have_files_changed(self) -> bool:
        """Return whether the city's input files have changed since this build first scanned them."""
        with suppress(UserError, OSError):
            return "state" in vars(self) and self.store.scan_inputs().signature != self.state.files.signature
        return False

    def _can_run_concurrently(self, step: Step) -> bool:
        row_counts = (self.state.records[name].rows for name in step.upstream)
        return step.group in _CONCURRENT_GROUPS and max(row_counts) <= _MAX_CONCURRENT_INPUT_ROWS

    def _begin_step(self, step: Step) -> bool:
        """Return whether `step` must be computed, and if so record the attempt."""
        state = self.state
        with self._record_failure(step.name):
            if not state.get_staleness(step):
                return False
            if step.name == FIRST_HISTORY_STEP and is_rename_check_pending(self.store):
                copy_state_if_renamed(self.store, state.records)
            self.store.write_attempt(RefreshAttempt(asset=step.name))
            return True

    def _compute_step(self, step: Step) -> tuple[MaterializationRecord, Timing]:
        started_at = time.time()
        fingerprint = self.state.compute_fingerprint(step)
        arguments = {
            name: self._resolve_argument(step, name, annotation) for name, annotation in step.parameters.items()
        }
        with limit_blas_threads():
            result = step.function(**arguments)
        output = result if isinstance(result, StepOutput) else StepOutput(result)
        if not self._accept_removal:
            check_removed_files(self.store, step, self.state.files.stat_signatures, output.table)
        if self._have_step_files_changed(step):
            fingerprint[FILES_FINGERPRINT_KEY] = ""
        return self.store.save_output(step.schema, output, fingerprint), Timing.measure_since(started_at)

    def _complete_step(self, step: Step, record: MaterializationRecord, timing: Timing) -> None:
        if step.name in PLACE_TABLES and has_newly_withheld_places(self.store, record, self.state.records):
            self.store.write_erased_at(self._started_at)
        self.state.records[step.name] = record
        self.store.write_records("built", self.state.records)
        self.store.write_attempt(None)
        self.timings[step.name] = timing

    def _resolve_argument(self, step: Step, name: str, annotation: Any) -> object:
        if sections := [self.state.settings[section] for section in extract_sections(annotation)]:
            return sections[0] if isinstance(annotation, type) else Settings.from_sections(sections)
        if annotation is Workspace:
            files = self.state.files.compute_content_hashes(step.files.matches) if step.files else {}
            return Workspace(
                self.store.input_directory, files, self.store.data_directory.cache, self.store.history_directory
            )
        return self.store.read_asset(self.state.records[name], annotation)

    def _have_step_files_changed(self, step: Step) -> bool:
        if step.files is None:
            return False
        initial_signatures, current_signatures = (
            self.state.files.stat_signatures,
            self.store.scan_inputs().stat_signatures,
        )
        return any(step.files.matches(name) for name, _ in initial_signatures.items() ^ current_signatures.items())

    @contextmanager
    def _record_failure(self, asset: str | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            with suppress(OSError):  # A full disk must not hide the error that it caused.
                self.store.write_attempt(RefreshAttempt(asset=asset, error=format_error(error)))
            raise


def _import_step_modules(step: Step) -> None:
    """Import the modules of `step` on this thread: concurrent scipy imports can return partly initialized modules."""
    if step.group in _CONCURRENT_GROUPS:
        for module in ("scipy.sparse", "scipy.optimize", "scipy.spatial", *step.imports):
            importlib.import_module(module)
