"""Reporting from the command line to Dagster.

Dagster's start-up takes as long as a small refresh, so it runs concurrently in a subprocess.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from geoassets.pipeline.timing import Timing
from geoassets.storage.data_directory import DataDirectory

_SUBPROCESS_SCRIPT = """
import gc, json, os, sys
gc.disable()
sys.path[:], root = json.loads(sys.argv[1])
from geoassets.defs.recording import record_outcomes
from geoassets.storage.data_directory import DataDirectory
gc.freeze()
gc.enable()
print(record_outcomes(DataDirectory.from_path(root), sys.stdin) or "", flush=True)
os._exit(0)
"""


class OutcomeRecorder:
    """A sender of each city's outcome to `record_outcomes`, in a subprocess unless Dagster is already imported."""

    def __init__(self, data_directory: DataDirectory) -> None:
        self.data_directory = data_directory
        self._process: subprocess.Popen[str] | None = None
        self._outcomes: list[str] = []
        self._is_sync_requested = False

    def start_process(self) -> None:
        """Start the subprocess unless Dagster is imported. Call this early, to overlap its start-up with the work."""
        if self._process is None and "dagster" not in sys.modules:
            command = [sys.executable, "-c", _SUBPROCESS_SCRIPT, json.dumps([sys.path, str(self.data_directory.root)])]
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)

    def record_timings(self, city: str | None, timings: Mapping[str, Timing]) -> None:
        """Send the `timings` of what was computed for `city`, by asset. `city` is None for the publication."""
        if (
            city is None and not self._is_sync_requested
        ):  # No city has changed, so starting Dagster would report nothing.
            return
        self.request_sync()
        outcome = json.dumps([city, timings])
        if self._process is None:
            self._outcomes.append(outcome)
        else:
            with suppress(BrokenPipeError):  # The subprocess has failed; `finish` returns its error.
                print(outcome, file=self._process.stdin, flush=True)

    def request_sync(self) -> None:
        """Make `finish` synchronize Dagster's city partitions, even if no city is recorded."""
        self._is_sync_requested = True
        self.start_process()

    def finish(self) -> str | None:
        """Wait until all outcomes are recorded, and return the error message, if any."""
        if self._process is None:
            if not self._is_sync_requested:
                return None
            from geoassets.defs.recording import record_outcomes

            return record_outcomes(self.data_directory, self._outcomes)
        if not self._is_sync_requested:
            self._process.kill()
        error = self._process.communicate()[0].strip()
        if not self._is_sync_requested:
            return None
        if error:
            return error
        return "The recording process exited early." if self._process.returncode else None
