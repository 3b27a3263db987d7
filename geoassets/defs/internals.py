"""All use of Dagster's private modules and tables, each with its reason.

`geoassets_tests/defs/test_internals.py` fails when Dagster changes any of it, or when another module imports it.
"""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg
import sqlalchemy as sql

# No public call sets the provenance of a materialization outside a run, and "Unsynced" is derived from it.
from dagster._core.definitions import data_version as version_tags

# `AssetCheckEvaluation` is public, but the type of its target is not. The UI ignores a result without a target.
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData

# No public call reads the latest check results of one partition.
from dagster._core.event_api import PartitionKeyFilter

# No public call deletes one partition's events, which erasure needs, and the public calls for the latest events take
# five queries per asset. The SQLite, PostgreSQL and MySQL storages share these tables.
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage, SqlEventLogStorage, schema

# A Celery task's arguments are all that tells a worker which run it is executing.
from dagster._grpc.types import ExecuteRunArgs
from dagster._serdes import unpack_value

_EVENTS, _EVENT_TAGS = schema.SqlEventLogStorageTable, schema.AssetEventTagsTable
_ASSET_KEYS, _CHECKS = schema.AssetKeyTable, schema.AssetCheckExecutionsTable
_EVENT_TYPE = _EVENTS.c.dagster_event_type
_DELETE_BATCH_SIZE = 500
_PARTITION_QUERY = "SELECT 1 FROM dynamic_partitions WHERE partitions_def_name = ? AND partition = ?"
_LATEST_TAGS_QUERY = """
    SELECT key, value FROM asset_event_tags WHERE event_id = (
        SELECT max(id) FROM event_logs
        WHERE asset_key = ?1 AND dagster_event_type = ?2 AND partition = ?3
            AND timestamp > coalesce((SELECT wipe_timestamp FROM asset_keys WHERE asset_key = ?1), '')
    )
"""

DATA_VERSION_TAG = version_tags.DATA_VERSION_TAG
NO_RUN_ID = ""
"""The `run_id` of an event that was reported outside a run."""
MATERIALIZATION = dg.DagsterEventType.ASSET_MATERIALIZATION.value
OBSERVATION = dg.DagsterEventType.ASSET_OBSERVATION.value
MATERIALIZATION_PLANNED = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED.value


class AssetEvent(NamedTuple):
    """An asset event in Dagster's event log. `has_current_code` is whether it has the asset's current code version."""

    id: int
    run_id: str
    timestamp: float
    data_version: str | None = None
    has_current_code: bool = True


class PooledEventLog(ConsolidatedSqliteEventLogStorage):
    """An event log that reuses its connections, and that erasure can vacuum.

    The base class opens, syncs and closes SQLite for every event, which costs more than most assets do. It also builds
    two queries anew for every dependency of every step, which is a quarter of a no-op run's time.
    """

    @cached_property
    def _engine(self) -> sql.Engine:
        engine = sql.create_engine(self._conn_string, connect_args={"timeout": 60})
        # With a write-ahead log, NORMAL can lose the last events in a power cut, but never corrupts.
        sql.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = NORMAL"))
        return engine

    @contextmanager
    def _connect(self) -> Iterator[sql.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def has_table(self, table_name: str) -> bool:
        """Return whether the database had the table `table_name` when it was first inspected."""
        return table_name in self._table_names

    @cached_property
    def _table_names(self) -> list[str]:
        return sql.inspect(self._engine).get_table_names()

    def has_dynamic_partition(self, partitions_def_name: str, partition_key: str) -> bool:
        """Return whether `partition_key` exists, as the base class does."""
        return bool(self._fetch_rows(_PARTITION_QUERY, partitions_def_name, partition_key))

    def get_latest_tags_by_partition(
        self,
        asset_key: dg.AssetKey,
        event_type: dg.DagsterEventType,
        tag_keys: Sequence[str],
        asset_partitions: Sequence[str] | None = None,
        before_cursor: int | None = None,
        after_cursor: int | None = None,
    ) -> Mapping[str, Mapping[str, str]]:
        """Return the tags `tag_keys` of each partition's latest event, as the base class does."""
        if asset_partitions is None or len(asset_partitions) != 1 or (before_cursor, after_cursor) != (None, None):
            return super().get_latest_tags_by_partition(
                asset_key, event_type, tag_keys, asset_partitions, before_cursor, after_cursor
            )
        [partition] = asset_partitions
        rows = self._fetch_rows(_LATEST_TAGS_QUERY, asset_key.to_string(), event_type.value, partition)
        tags = {key: value for key, value in rows if key in tag_keys}
        return {partition: tags} if tags else {}

    def _fetch_rows(self, query: str, *parameters: str) -> list[Any]:
        with closing(self._engine.raw_connection()) as connection, closing(connection.cursor()) as cursor:
            cursor.execute(query, parameters)
            return list(cursor.fetchall())

    def vacuum(self) -> None:
        """Remove deleted rows from the free pages and write-ahead logs of all SQLite files in this log's directory."""
        for path in Path(self.get_db_path()).parent.glob("*.db"):
            with closing(sqlite3.connect(path, timeout=60)) as connection:
                connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")

    def dispose(self) -> None:
        """Close all connections."""
        super().dispose()
        self._engine.dispose()


def get_task_run_id(task_arguments: Mapping[str, Any]) -> str:
    """Return the id of the run that a task of `CeleryRunLauncher` executes, given its keyword arguments."""
    return unpack_value(task_arguments["execute_job_args_packed"], ExecuteRunArgs).run_id


def build_version_tags(data_version: str, code_version: str) -> dict[str, str]:
    """Return the tags that give a materialization its `data_version` and `code_version`."""
    return {
        DATA_VERSION_TAG: data_version,
        version_tags.DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
        version_tags.CODE_VERSION_TAG: code_version,
    }


def build_input_tags(inputs: Mapping[dg.AssetKey, AssetEvent | None]) -> dict[str, str]:
    """Return the tags that link a materialization to the event of each input; None stands for no event."""
    tags = {}
    for key, event in inputs.items():
        data_version = event.data_version if event else None
        tags[version_tags.get_input_data_version_tag(key)] = data_version or version_tags.NULL_DATA_VERSION.value
        tags[version_tags.get_input_event_pointer_tag(key)] = str(
            event.id if event else version_tags.NULL_EVENT_POINTER
        )
    return tags


def build_check_target(event: AssetEvent) -> AssetCheckEvaluationTargetMaterializationData:
    """Return the `target_materialization_data` of a check result about the materialization `event`."""
    return AssetCheckEvaluationTargetMaterializationData(
        storage_id=event.id, run_id=event.run_id, timestamp=event.timestamp
    )


def fetch_latest_checks(
    instance: dg.DagsterInstance, check_keys: Collection[dg.AssetCheckKey], partition: str | None
) -> dict[dg.AssetCheckKey, tuple[str, dg.AssetCheckEvaluation | None]]:
    """Return the run id and the result of each check's latest execution, in `partition` or, if None, in any.

    The result is None if the execution is only planned.
    """
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(
        list(check_keys), None if partition is None else PartitionKeyFilter(key=partition)
    )
    return {
        key: (record.run_id, record.evaluation if isinstance(record.evaluation, dg.AssetCheckEvaluation) else None)
        for key, record in records.items()
    }


def fetch_latest_events(
    instance: dg.DagsterInstance,
    keys: Collection[dg.AssetKey],
    partitions: Collection[str],
    code_versions: Mapping[dg.AssetKey, str],
) -> list[tuple[dg.AssetKey, str, str, AssetEvent]]:
    """Return `(key, partition, event type, event)` for the latest materialization, observation and planned event."""
    keys_by_text = _index_keys_by_text(keys)
    latest_ids = (
        sql.select(sql.func.max(_EVENTS.c.id).label("id"))
        .where(_EVENTS.c.asset_key.in_(keys_by_text), _EVENTS.c.partition.in_(partitions))
        .where(_EVENT_TYPE.in_([MATERIALIZATION, OBSERVATION, MATERIALIZATION_PLANNED]))
        .group_by(_EVENTS.c.asset_key, _EVENTS.c.partition, _EVENT_TYPE)
        .subquery()
    )
    versions_by_text = {key.to_string(): version for key, version in code_versions.items()}
    code_version = sql.case(versions_by_text, value=_EVENTS.c.asset_key, else_="")
    has_current_code = _EVENTS.c.event.contains(code_version)  # The code version tag is not indexed.
    columns = _EVENTS.c["asset_key", "partition", "dagster_event_type", "id", "run_id", "timestamp"]
    query = (
        sql.select(*columns, _EVENT_TAGS.c.value, has_current_code)
        .join(latest_ids, latest_ids.c.id == _EVENTS.c.id)
        .outerjoin(_EVENT_TAGS, (_EVENT_TAGS.c.event_id == _EVENTS.c.id) & (_EVENT_TAGS.c.key == DATA_VERSION_TAG))
        .outerjoin(_ASSET_KEYS, _ASSET_KEYS.c.asset_key == _EVENTS.c.asset_key)
        .where(_ASSET_KEYS.c.wipe_timestamp.is_(None) | (_EVENTS.c.timestamp > _ASSET_KEYS.c.wipe_timestamp))
    )
    return _fetch_events(instance, query, keys_by_text)


def fetch_event_history(
    instance: dg.DagsterInstance, keys: Collection[dg.AssetKey], partition: str
) -> list[tuple[dg.AssetKey, str, str, AssetEvent]]:
    """Return `(key, partition, event type, event)` for all materializations and observations, latest first."""
    keys_by_text = _index_keys_by_text(keys)
    query = (
        sql.select(*_EVENTS.c["asset_key", "partition", "dagster_event_type", "id", "run_id", "timestamp"])
        .where(_EVENTS.c.asset_key.in_(keys_by_text), _EVENTS.c.partition == partition)
        .where(_EVENT_TYPE.in_([MATERIALIZATION, OBSERVATION]))
        .order_by(_EVENTS.c.id.desc())
    )
    return _fetch_events(instance, query, keys_by_text)


def fetch_recorded_partitions(instance: dg.DagsterInstance, keys: Collection[dg.AssetKey]) -> set[str]:
    """Return the partitions for which any of the assets `keys` has an event."""
    query = sql.select(_EVENTS.c.partition).where(_EVENTS.c.asset_key.in_(_index_keys_by_text(keys))).distinct()
    return {partition for (partition,) in _execute(instance, query) if partition}


def delete_events(instance: dg.DagsterInstance, event_ids: list[int]) -> None:
    """Delete the events `event_ids` and their tags."""
    for start in range(0, len(event_ids), _DELETE_BATCH_SIZE):
        batch = event_ids[start : start + _DELETE_BATCH_SIZE]
        _execute(instance, _EVENT_TAGS.delete().where(_EVENT_TAGS.c.event_id.in_(batch)))
        _execute(instance, _EVENTS.delete().where(_EVENTS.c.id.in_(batch)))


def delete_copied_metadata(instance: dg.DagsterInstance, event_id: int) -> None:
    """Delete the check results of the materialization `event_id`, and the step outputs that repeat its metadata."""
    _delete_checks(instance, _CHECKS.c.materialization_event_storage_id == event_id)
    for run_id, step_key in _execute(instance, sql.select(*_EVENTS.c["run_id", "step_key"]).filter_by(id=event_id)):
        outputs = _EVENTS.delete().filter_by(dagster_event_type=dg.DagsterEventType.STEP_OUTPUT.value)
        _execute(instance, outputs.filter_by(run_id=run_id, step_key=step_key))


def delete_partition(instance: dg.DagsterInstance, keys: Collection[dg.AssetKey], partition: str) -> None:
    """Delete all events and check results of the assets `keys` for `partition`."""
    keys_by_text = _index_keys_by_text(keys)
    query = sql.select(_EVENTS.c.id).where(_EVENTS.c.asset_key.in_(keys_by_text), _EVENTS.c.partition == partition)
    delete_events(instance, [event_id for (event_id,) in _execute(instance, query)])
    _delete_checks(instance, _CHECKS.c.asset_key.in_(keys_by_text) & (_CHECKS.c.partition == partition))
    # Each asset's row holds a copy of its last materialization, which may be of this partition.
    for key_text, key in keys_by_text.items():
        last_record = next(iter(instance.fetch_materializations(key, limit=1).records), None)
        cached_columns = {
            "last_materialization": last_record and dg.serialize_value(last_record),
            "cached_status_data": None,
        }
        _execute(instance, _ASSET_KEYS.update().where(_ASSET_KEYS.c.asset_key == key_text).values(cached_columns))


def delete_runless_checks(
    instance: dg.DagsterInstance, check_keys: Collection[dg.AssetCheckKey], partition: str
) -> None:
    """Delete the results that were reported outside a run. A unique index allows one per check and partition."""
    if check_keys:
        pairs = [(check.asset_key.to_string(), check.name) for check in check_keys]
        is_selected = sql.tuple_(_CHECKS.c.asset_key, _CHECKS.c.check_name).in_(pairs)
        _delete_checks(instance, is_selected & (_CHECKS.c.partition == partition) & (_CHECKS.c.run_id == NO_RUN_ID))


def delete_run(instance: dg.DagsterInstance, run_id: str) -> None:
    """Delete a run with its check results, which `instance.delete_run` leaves behind."""
    instance.delete_run(run_id)
    _execute(instance, _CHECKS.delete().where(_CHECKS.c.run_id == run_id))


def _delete_checks(instance: dg.DagsterInstance, condition: Any) -> None:
    event_ids = sql.select(_CHECKS.c.evaluation_event_storage_id).where(condition)
    _execute(instance, _EVENTS.delete().where(_EVENTS.c.id.in_(event_ids)))
    _execute(instance, _CHECKS.delete().where(condition))


def _index_keys_by_text(keys: Collection[dg.AssetKey]) -> dict[str, dg.AssetKey]:
    return {key.to_string(): key for key in keys}


def _fetch_events(
    instance: dg.DagsterInstance, query: Any, keys_by_text: Mapping[str, dg.AssetKey]
) -> list[tuple[dg.AssetKey, str, str, AssetEvent]]:
    events = []
    for key_text, partition, event_type, event_id, run_id, created_at, *version_fields in _execute(instance, query):
        event = AssetEvent(event_id, run_id, created_at.replace(tzinfo=UTC).timestamp(), *version_fields)
        events.append((keys_by_text[key_text], partition, event_type, event))
    return events


def _execute(instance: dg.DagsterInstance, statement: Any) -> list[Any]:
    storage = instance.event_log_storage
    assert isinstance(storage, SqlEventLogStorage), "geoassets needs Dagster's SQLite, PostgreSQL or MySQL storage."
    with storage.index_connection() as connection:
        result = connection.execute(statement)
        return list(result.fetchall()) if result.returns_rows else []
