import time
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from dagster._core.test_utils import create_test_daemon_workspace_context, freeze_time
from dagster._core.workspace.load_target import ModuleTarget
from dagster._daemon import get_default_daemon_logger
from dagster._daemon.monitoring.run_monitoring import monitor_starting_run
from dagster._scheduler.scheduler import launch_scheduled_runs

from geoassets.defs import automation, run_monitoring
from geoassets.defs.city_run import FILES_SIGNATURE_TAG
from geoassets.defs.instance import open_instance
from geoassets.defs.namespace import CITY_TAG
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.store import CityStore
from geoassets_tests.helpers import (
    add_small_city,
    append_text,
    get_published_cities,
    run_query,
    run_refresh,
    wait_until,
)

Status = dg.DagsterRunStatus


def add_run(ui, request, status):
    return ui.instance.add_run(dg.DagsterRun("refresh", tags=request.tags, status=status))


def test_automation_debounces_file_changes_and_rejects_a_changed_signature(data_directory, ui, monkeypatch):
    visits = add_small_city(data_directory, "town") / "visits.csv"
    monkeypatch.setattr(automation, "TICK_SECONDS", 3600)
    assert not ui.evaluate_sensor().run_requests
    assert not ui.evaluate_schedule()
    monkeypatch.setattr(automation, "TICK_SECONDS", 0)
    [request] = ui.evaluate_sensor().run_requests
    assert [scheduled.tags[FILES_SIGNATURE_TAG] for scheduled in ui.evaluate_schedule()] == [
        request.tags[FILES_SIGNATURE_TAG]
    ]
    append_text(visits, "late,1,1700000000\n")
    assert not ui.execute_request(request).success
    assert "town" not in get_published_cities(data_directory)
    assert [result.success for result in ui.execute_sensor_runs()] == [True]
    assert run_query(data_directory, "SELECT city FROM visits WHERE user_id = 'late'") == [("town",)]
    assert not ui.evaluate_sensor().run_requests


def test_sensor_defers_truncated_file_but_not_deleted_rows(data_directory, ui, monkeypatch):
    monkeypatch.setattr("geoassets.storage.inputs._TIMESTAMP_RESOLUTION_SECONDS", 0)
    run_refresh(data_directory)
    content = (photos := data_directory / "cities/hills/photos.csv").read_bytes()
    line_end = content.index(b"\n", len(content) // 2) + 1
    photos.write_bytes(content[:line_end])
    assert ui.evaluate_sensor().run_requests
    for size in (0, line_end + 5):
        photos.write_bytes(content[:size])
        assert "hills: a file looks truncated" in ui.evaluate_sensor().skip_message
    monkeypatch.setattr(automation, "TRUNCATED_FILE_DEBOUNCE_SECONDS", 0)
    assert ui.evaluate_sensor().run_requests


def test_sensor_skips_failed_city_until_change_and_schedule_retries_it(data_directory, ui):
    (photos := data_directory / "cities/hills/photos.csv").write_text("nonsense")
    assert [result.success for result in ui.execute_sensor_runs()] == [False]
    assert not ui.evaluate_sensor().run_requests
    assert ui.evaluate_schedule()
    photos.write_text("other nonsense")
    assert ui.evaluate_sensor().run_requests


def test_terminated_run_is_not_repeated_until_files_change(data_directory, ui):
    append_text(settings := data_directory / "cities/hills/city.toml", 'name = "One"')
    add_run(ui, ui.evaluate_sensor().run_requests[0], Status.CANCELED)
    assert "was terminated" in ui.evaluate_sensor().skip_message
    assert not ui.evaluate_schedule()
    append_text(settings, "\n")
    assert ui.evaluate_sensor().run_requests


def test_sensor_repeats_killed_run_twice_without_run_retries_and_ignores_live_run(data_directory, ui, monkeypatch):
    monkeypatch.setattr(run_monitoring, "_SILENCE_TIMEOUT_SECONDS", -1)
    monkeypatch.setattr(dg.DagsterInstance, "run_retries_enabled", False)
    append_text(data_directory / "cities/hills/city.toml", 'name = "One"')
    for _ in range(3):
        [request] = ui.evaluate_sensor().run_requests
        run = add_run(ui, request, Status.STARTED)
        with CityStore(DataDirectory.from_path(data_directory), "hills").create_lock():
            assert not ui.evaluate_sensor().run_requests
        assert not ui.instance.get_run_by_id(run.run_id).is_finished
    assert not ui.evaluate_sensor().run_requests
    assert ui.instance.get_run_by_id(run.run_id).is_failure


def test_sensor_defers_killed_run_to_dagster_retries(data_directory, ui, monkeypatch):
    monkeypatch.setattr(run_monitoring, "_SILENCE_TIMEOUT_SECONDS", -1)
    append_text(data_directory / "cities/hills/city.toml", 'name = "One"')
    run = add_run(ui, ui.evaluate_sensor().run_requests[0], Status.STARTED)
    assert ui.evaluate_sensor().skip_message == f"hills: Dagster will retry run {run.run_id[:8]}."


@pytest.mark.parametrize("has_worker", [False, True])
def test_start_timeout_applies_only_after_worker_takes_run(ui, monkeypatch, has_worker):
    run = add_run(ui, dg.RunRequest(tags={CITY_TAG: "hills"}), Status.STARTING)
    worker = f"host:1:{run.run_id if has_worker else 'its-parent-run'}"
    ui.instance.add_run_tags(run.run_id, {run_monitoring.WORKER_TAG: worker})
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    ui.evaluate_sensor()
    assert ui.instance.get_run_by_id(run.run_id).is_failure == has_worker


@pytest.mark.parametrize("has_custom_launcher", [False, True])
def test_run_monitoring_times_out_start_only_with_default_launcher(tmp_path, has_custom_launcher):
    if has_custom_launcher:
        (tmp_path / "dagster.yaml").write_text("run_launcher: {module: dagster, class: DefaultRunLauncher}")
    with open_instance(DataDirectory.from_path(tmp_path)) as instance:
        run = instance.add_run(dg.DagsterRun("refresh"))
        with freeze_time(datetime.now(UTC) + timedelta(hours=1)):
            monitor_starting_run(instance, instance.get_run_record_by_id(run.run_id), get_default_daemon_logger("test"))
        assert instance.run_monitoring_enabled
        assert instance.get_run_by_id(run.run_id).is_failure != has_custom_launcher


def test_only_city_with_pictures_to_embed_uses_gpu_queue(data_directory, ui, monkeypatch):
    monkeypatch.setenv("GEOASSETS_GPU_QUEUE", "gpu")
    add_small_city(data_directory, "town")
    (data_directory / "cities/hills/pictures/1").mkdir(parents=True)
    (data_directory / "cities/hills/pictures/1/a.jpg").touch()
    queues = {
        request.partition_key: request.tags.get(automation.QUEUE_TAG) for request in ui.evaluate_sensor().run_requests
    }
    assert queues == {"hills": "gpu", "town": None}


def test_dagster_scheduler_refreshes_due_city(data_directory, monkeypatch):
    monkeypatch.setenv("GEOASSETS_DATA", str(data_directory))
    (data_directory / "dagster.yaml").write_text(
        "run_coordinator: {module: dagster._core.run_coordinator, class: DefaultRunCoordinator}\nconcurrency: {}"
    )
    add_small_city(data_directory, "town")
    debounce_end = time.time() + automation.TICK_SECONDS
    scheduled_at = datetime.now(UTC).replace(hour=4, minute=0, second=0, microsecond=0)
    target = ModuleTarget("geoassets.definitions", None, None, "geoassets")
    with (
        open_instance(DataDirectory.from_path(data_directory)) as instance,
        create_test_daemon_workspace_context(target, instance) as workspace,
    ):
        time.sleep(max(0, debounce_end - time.time()))
        for tick_time in (scheduled_at - timedelta(seconds=5), scheduled_at + timedelta(seconds=5)):
            with freeze_time(tick_time):
                list(launch_scheduled_runs(workspace, get_default_daemon_logger("scheduler"), tick_time, {}))
        [run] = instance.get_runs(dg.RunsFilter(tags={"dagster/schedule_name": "daily_refresh"}))
        wait_until(lambda: instance.get_run_by_id(run.run_id).is_finished)
        assert instance.get_run_by_id(run.run_id).is_success
    assert "town" in get_published_cities(data_directory)


def test_city_history_is_erased_only_after_removal_is_published(data_directory, ui, tmp_path):
    def count_history():
        has_partition = "hills" in ui.instance.get_dynamic_partitions("city")
        return ui.instance.get_runs_count(dg.RunsFilter(tags={CITY_TAG: "hills"})), has_partition

    ui.materialize("hills", "cities")
    before = count_history()
    (data_directory / "cities/hills").rename(tmp_path / "away")
    ui.evaluate_sensor("observe_cities")
    ui.evaluate_schedule()
    assert count_history() == before == (1, True)
    assert ui.get_latest_materialization("visits", "hills")
    ui.evaluate_sensor("changed_cities")
    assert get_published_cities(data_directory) == {"harbour"}
    assert count_history() == (0, False)


def test_missing_photos_file_fails_run_and_preserves_history(data_directory, ui, tmp_path):
    photos, visit_count = (
        data_directory / "cities/harbour/photos.csv",
        run_query(data_directory, "SELECT count(*) FROM visits"),
    )
    first_run = ui.materialize("harbour", "cities")
    photos.rename(tmp_path / "away")
    [result] = ui.execute_sensor_runs()
    assert "Restore photos.csv" in ui.get_run_messages(result)
    assert run_query(data_directory, "SELECT count(*) FROM visits") == visit_count
    (tmp_path / "away").rename(photos)
    assert [result.success for result in ui.execute_sensor_runs()] == [True]
    assert ui.find_unmaterialized_assets("harbour") == set()
    assert ui.instance.get_run_by_id(first_run.run_id)
