"""What `defs/internals.py` assumes of Dagster's private modules and tables. `test_cluster.py` covers Celery's task."""

import re
import sqlite3
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.definitions.data_version import extract_data_provenance_from_entry

import geoassets
from geoassets.defs import internals
from geoassets.defs.instance import open_instance
from geoassets.storage.data_directory import DataDirectory

KEY, INPUT_KEY = dg.AssetKey("table"), dg.AssetKey(["files", "input"])
CHECK = dg.AssetCheckKey(KEY, "check")


@pytest.fixture
def instance(tmp_path):
    with open_instance(DataDirectory.from_path(tmp_path)) as opened:
        yield opened


def report_partition(instance, partition):
    """Report a materialization and a check result that quote `partition`, and return the former's event."""
    text, tags = f"text of {partition}", internals.build_version_tags("data-1", "code-1")
    tags |= internals.build_input_tags({INPUT_KEY: internals.AssetEvent(7, "", 0, "input-1")})
    instance.report_runless_asset_event(dg.AssetMaterialization(KEY, text, partition=partition, tags=tags))
    [(*_, event)] = internals.fetch_latest_events(instance, [KEY], [partition], {KEY: "code-1"})
    target = internals.build_check_target(event)
    instance.report_runless_asset_event(
        dg.AssetCheckEvaluation(KEY, CHECK.name, True, {}, target, description=text, partition=partition)
    )
    return event


def test_only_internals_imports_private_dagster_modules():
    pattern = re.compile(r"^\s*(from|import) dagster(_shared|\w*\._)", re.MULTILINE)
    sources = Path(geoassets.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if pattern.search(path.read_text())] == ["internals.py"]


def test_provenance_tags_and_event_query_match_dagster(instance):
    event = report_partition(instance, "a")
    [record] = instance.fetch_materializations(KEY, limit=5).records
    provenance = extract_data_provenance_from_entry(record.event_log_entry)
    assert (provenance.code_version, provenance.is_user_provided) == ("code-1", True)
    assert provenance.input_storage_ids == {INPUT_KEY: 7}
    assert provenance.input_data_versions == {INPUT_KEY: dg.DataVersion("input-1")}
    assert event == (record.storage_id, internals.NO_RUN_ID, pytest.approx(record.timestamp, abs=1e-3), "data-1", True)
    [(*_, event)] = internals.fetch_latest_events(instance, [KEY], ["a"], {KEY: "code-2"})
    assert not event.has_current_code


def test_check_results_are_read_and_deleted_by_partition(instance):
    event, _ = report_partition(instance, "a"), report_partition(instance, "b")
    _, evaluation = internals.fetch_latest_checks(instance, [CHECK], "a")[CHECK]
    assert (evaluation.description, evaluation.target_materialization_data.storage_id) == ("text of a", event.id)
    internals.delete_runless_checks(instance, [CHECK], "a")
    assert [len(internals.fetch_latest_checks(instance, [CHECK], partition)) for partition in "ab"] == [0, 1]


def test_deleted_partition_leaves_no_bytes_in_database(instance):
    for partition in "ab":
        report_partition(instance, partition)
    internals.delete_partition(instance, [KEY], "b")
    instance.event_log_storage.vacuum()
    database = Path(instance.event_log_storage.get_db_path())
    content = b"".join(path.read_bytes() for path in database.parent.glob(f"{database.name}*"))
    assert (b"text of a" in content, b"text of b" in content) == (True, False)
    assert internals.fetch_recorded_partitions(instance, [KEY]) == {"a"}


def test_prepared_queries_match_base_class(instance):
    storage = instance.event_log_storage
    base = super(internals.PooledEventLog, storage)

    def assert_same_tags():
        for partition in "abc":
            arguments = (KEY, dg.DagsterEventType.ASSET_MATERIALIZATION, [internals.DATA_VERSION_TAG], [partition])
            assert storage.get_latest_tags_by_partition(*arguments) == base.get_latest_tags_by_partition(*arguments)

    for partition, version in (("a", "1"), ("a", "2"), ("b", "3")):
        tags = {internals.DATA_VERSION_TAG: version}
        instance.report_runless_asset_event(dg.AssetMaterialization(KEY, partition=partition, tags=tags))
    assert_same_tags()
    instance.wipe_assets([KEY])
    report_partition(instance, "b")
    assert_same_tags()
    instance.add_dynamic_partitions("city", ["a"])
    pairs = [("city", "a"), ("city", "b"), ("other", "a")]
    assert [instance.has_dynamic_partition(*pair) for pair in pairs] == [True, False, False]


def test_event_writes_use_pooled_connections(instance, monkeypatch):
    report_partition(instance, "a")
    monkeypatch.setattr(sqlite3.dbapi2, "connect", lambda *_, **__: pytest.fail("opened a new connection"))
    report_partition(instance, "b")
