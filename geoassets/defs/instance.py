"""The Dagster instance that is stored in the data directory."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import dagster as dg
import yaml

from geoassets.common.files import write_text_atomically
from geoassets.common.package_resources import DAGSTER_YAML
from geoassets.common.parallelism import get_max_concurrent_cities
from geoassets.defs.internals import PooledEventLog
from geoassets.storage.data_directory import DataDirectory

_STOPPABLE_LAUNCHER = {"module": "geoassets.defs.celery", "class": "StoppableLauncher"}
_UNLIMITED_SECONDS = 10**9
"""A start timeout that never expires. With 0, Dagster's run monitoring logs an error for every starting run."""


def open_instance(data_directory: DataDirectory) -> dg.DagsterInstance:
    """Return the Dagster instance of `data_directory`.

    A `dagster.yaml` in the data directory overrides the top-level keys of the packaged `DAGSTER_YAML`.
    """
    dagster_home = data_directory.dagster_home
    data_directory.create_store()
    with data_directory.create_lock("dagster"):
        config = yaml.safe_load(DAGSTER_YAML.read_bytes())
        overrides_path = data_directory.root / "dagster.yaml"
        overrides = (yaml.safe_load(overrides_path.read_bytes()) or {}) if overrides_path.exists() else {}
        # On a cluster the worker count limits concurrency, not this machine's resources.
        config["concurrency"]["runs"]["max_concurrent_runs"] = (
            -1 if "run_launcher" in overrides else get_max_concurrent_cities()
        )
        if "run_launcher" in overrides:  # A run may wait for a worker without limit.
            config["run_monitoring"]["start_timeout_seconds"] = _UNLIMITED_SECONDS
        config |= overrides
        if config.get("run_launcher", {}).get("class") == "CeleryRunLauncher":
            config["run_launcher"] |= _STOPPABLE_LAUNCHER
        if "storage" not in config:
            event_log = {"module": PooledEventLog.__module__, "class": PooledEventLog.__name__}
            config.setdefault("event_log_storage", event_log | {"config": {"base_dir": str(dagster_home / "history")}})
        write_text_atomically(dagster_home / "dagster.yaml", yaml.safe_dump(config))
        if not all(map(_is_intact, dagster_home.glob("history/*.db"))):  # The next run reports every asset again.
            shutil.rmtree(dagster_home / "history")
        instance = dg.DagsterInstance.from_config(str(dagster_home))
        # Storage is created on first use, which must not happen in two processes at once.
        instance.get_runs_count()
        instance.get_dynamic_partitions("city")
        return instance


def _is_intact(database: Path) -> bool:
    """Return False if `database` is empty or corrupt. SQLite detects truncation when it reads the schema."""
    try:
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            return bool(connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0])
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
