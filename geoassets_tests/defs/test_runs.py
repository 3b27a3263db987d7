"""Runs, checks and histories as a data engineer expects them in the UI."""

import dagster as dg
import pytest
from dagster._core.execution.api import create_execution_plan
from dagster._core.execution.plan.state import KnownExecutionState

from geoassets.defs import assets
from geoassets.pipeline.timing import Timing
from geoassets_tests.defs.deployment import REFRESHED_ASSETS
from geoassets_tests.helpers import append_text, find_downstream_assets, run_cli, run_query, run_refresh

ALL_PASSED = dict.fromkeys(REFRESHED_ASSETS, "SUCCEEDED")


def get_step_keys(events):
    return {event.step_key for event in events}


def test_each_asset_is_a_step_with_logs_in_one_process(ui, data_directory):
    append_text(data_directory / "cities/hills/city.toml", 'name = "Renamed"')
    result = ui.materialize("hills")
    assert get_step_keys(result.get_step_success_events()) == set(REFRESHED_ASSETS)
    assert len({event.pid for event in result.get_step_success_events()}) == 1
    logs = [
        (entry.step_key, entry.user_message)
        for entry in ui.instance.all_logs(result.run_id)
        if not entry.is_dagster_event
    ]
    assert {step_key for step_key, _ in logs} == set(REFRESHED_ASSETS)
    assert ("cities", "Computing cities: the name setting changed.") in logs
    assert "duration_seconds" in ui.get_latest_materialization("cities", "hills").metadata
    assert "duration_seconds" not in ui.get_latest_materialization("visits", "hills").metadata
    assert ui.find_unsynced_assets("hills") == set()


def test_invalid_header_fails_one_step_and_reexecution_resumes(ui, data_directory):
    original = (photos := data_directory / "cities/hills/photos.csv").read_text()
    photos.write_text("nonsense\n" + original.replace(",", ";", 50)[:40])
    append_text(
        data_directory / "cities/hills/city.toml", 'name = "Renamed"'
    )  # So that a step is computed after the failure.
    failed = ui.execute_run(run := ui.create_run("hills"))
    assert failed.get_failed_step_keys() == {"photos"}
    assert "photos.csv" in ui.get_run_messages(failed)
    expected_steps = {*find_downstream_assets("photos"), "publication"}
    assert get_step_keys(failed.get_step_success_events()) == set(REFRESHED_ASSETS) - expected_steps
    assert "hills: failed. photos: " in run_cli("status", "--data", data_directory).out
    run = ui.instance.get_run_by_id(run.run_id)
    assert run.tags["dagster/will_retry"] == "false"

    photos.write_text(original)
    step_keys, known_state = KnownExecutionState.build_resume_retry_reexecution(ui.instance, run)
    job = ui.defs.resolve_job_def("refresh")
    plan = create_execution_plan(job, step_keys_to_execute=step_keys, known_state=known_state)
    result = ui.execute_run(
        ui.create_run("hills", execution_plan=plan, root_run_id=run.run_id, parent_run_id=run.run_id)
    )
    assert result.success
    assert get_step_keys(result.get_step_success_events()) == expected_steps
    assert run_query(data_directory, "SELECT city FROM cities WHERE name = 'Renamed'") == [("hills",)]
    assert (ui.find_unmaterialized_assets("hills"), ui.get_check_statuses("hills")) == (set(), ALL_PASSED)


def test_city_stays_stale_while_another_is_refreshed(ui, data_directory):
    for city in ("hills", "harbour"):
        append_text(data_directory / f"cities/{city}/city.toml", "\n[lists]\nlength = 3")
    ui.evaluate_sensor("observe_cities")
    run = ui.create_run("harbour")
    ui.evaluate_sensor("observe_cities")
    assert ui.execute_run(run).success
    stale = dict.fromkeys(["recommendations", "new_poi_recommendations", "publication"], "FAILED")
    assert ui.get_check_statuses("hills") == ALL_PASSED | stale
    assert ui.get_check_statuses("harbour") == ALL_PASSED
    expected = "Run the job refresh. Out of date: the lists setting changed."
    assert ui.find_failed_checks("up_to_date", "hills")["recommendations"] == expected
    ui.evaluate_sensor("observe_cities")
    check = dg.AssetCheckKey(ui.get_asset_key("recommendations"), "up_to_date")
    overview = ui.instance.event_log_storage.get_latest_asset_check_execution_by_key([check])[check].evaluation
    assert (overview.partition, overview.description) == ("hills", expected)


@pytest.mark.parametrize("reporter", ["sensor", "command line"])
def test_report_during_queued_run_does_not_hide_its_checks(ui, data_directory, reporter):
    append_text(data_directory / "cities/hills/city.toml", "[lists]\nlength = 3")
    run = ui.create_run("hills")
    if reporter == "sensor":
        ui.evaluate_sensor("observe_cities")
    else:
        run_refresh(data_directory, "hills")
    assert ui.get_check_statuses("hills") == dict.fromkeys(REFRESHED_ASSETS, "IN_PROGRESS")
    assert ui.execute_run(run).success
    assert ui.get_check_statuses("hills") == ALL_PASSED


def test_sensor_reevaluates_check_of_earlier_materialization(ui):
    ui.evaluate_sensor("observe_cities")
    tags = ui.get_latest_materialization("day_plans", "hills").tags
    ui.instance.report_runless_asset_event(dg.AssetMaterialization("day_plans", partition="hills", tags=tags))
    assert ui.get_check_statuses("hills")["day_plans"] is None
    ui.evaluate_sensor("observe_cities")
    assert ui.get_check_statuses("hills") == ALL_PASSED


def test_new_sql_script_makes_publication_stale(ui, data_directory):
    ui.evaluate_sensor("observe_cities")
    (data_directory / "sql").mkdir(exist_ok=True)
    (data_directory / "sql/mine.sql").write_text("CREATE VIEW mine AS SELECT 42")
    ui.evaluate_sensor("observe_cities")
    assert ui.get_check_statuses("hills") == ALL_PASSED | {"publication": "FAILED"}
    assert "sql/" in ui.find_failed_checks("up_to_date", "hills")["publication"]
    assert ui.materialize("hills", "publication").success
    ui.evaluate_sensor("observe_cities")
    assert run_query(data_directory, "FROM mine") == [(42,)]
    assert ui.get_check_statuses("hills") == ui.get_check_statuses("harbour") == ALL_PASSED


def test_source_lists_read_files_without_names_in_subdirectories(ui, data_directory):
    assert ui.get_latest_materialization("files/photos", "hills").metadata["files"].value == "photos.csv"
    (directory := data_directory / "cities/hills/photos").mkdir()
    with (data_directory / "cities/hills/photos.csv").open() as photos:
        (directory / "alice.csv").write_text(photos.readline() + photos.readline())
    ui.evaluate_sensor("observe_cities")
    assert ui.get_latest_materialization("files/photos", "hills").metadata["file_count"].value == 1
    assert ui.materialize("hills", "photos").success
    assert ui.get_latest_materialization("files/photos", "hills").metadata["files"].value == "photos.csv, photos/ (1)"
    assert ui.find_unsynced_assets("hills", ["photos"]) == set()


def test_concurrent_materializations_of_another_city_cause_no_warning(ui, monkeypatch):
    build_report = assets.build_step_report

    def interleave_other_city(state, step, computed):
        for name in step.upstream:
            tags = {"dagster/data_version": "other"}
            ui.instance.report_runless_asset_event(dg.AssetMaterialization(name, partition="harbour", tags=tags))
        return build_report(state, step, computed)

    monkeypatch.setattr(assets, "build_step_report", interleave_other_city)
    result = ui.materialize("hills")
    assert result.success
    assert "mismatch" not in ui.get_run_messages(result)
    assert ui.find_unsynced_assets("hills") == set()


def test_cli_reports_timings_without_creating_run(ui, data_directory, monkeypatch):
    monkeypatch.setattr(Timing, "measure_since", lambda _: Timing(1_700_000_000.0, 12.0))
    append_text(data_directory / "cities/hills/city.toml", 'name = "Renamed"')
    run_refresh(data_directory)
    assert ui.instance.get_runs() == []
    for asset in ("cities", "publication"):
        metadata = ui.get_latest_materialization(asset, "hills").metadata
        assert (metadata["started_at"].value, metadata["duration_seconds"].value) == (1_700_000_000, 12)
    assert (ui.get_check_statuses("hills"), ui.find_unsynced_assets("hills"), ui.evaluate_sensor().run_requests) == (
        ALL_PASSED,
        set(),
        [],
    )


def test_check_executes_without_its_asset(ui, data_directory):
    append_text(data_directory / "cities/hills/city.toml", 'name = "Renamed"')
    selection = {dg.AssetCheckKey(ui.get_asset_key("cities"), "up_to_date")}
    job = ui.defs.resolve_job_def("refresh").get_subset(asset_selection=set(), asset_check_selection=selection)
    result = job.execute_in_process(instance=ui.instance, partition_key="hills")
    assert result.get_asset_materialization_events() == []
    assert [check.passed for check in result.get_asset_check_evaluations()] == [False]
