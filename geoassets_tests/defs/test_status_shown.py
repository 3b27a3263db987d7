"""The asset statuses that the UI shows, queried through the same Dagster code."""

import shutil
from unittest import mock

import dagster as dg
import pytest
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run

from geoassets_tests.defs.deployment import QUIET_RUN_CONFIG, REFRESHED_ASSETS
from geoassets_tests.helpers import add_small_city, append_text, find_downstream_assets, run_cli, run_query, run_refresh


@pytest.fixture(scope="module")
def published_with_town(published, tmp_path_factory):
    data_directory = shutil.copytree(published, tmp_path_factory.mktemp("town") / "data", symlinks=True)
    add_small_city(data_directory, "town")
    run_refresh(data_directory)
    return data_directory


@pytest.fixture
def data_directory(published, tmp_path, request):
    """A mutable copy of `published`, with a third city if the test uses the fixture `town`."""
    source = request.getfixturevalue("published_with_town") if "town" in request.fixturenames else published
    return shutil.copytree(source, tmp_path / "data", symlinks=True)


@pytest.fixture
def town(data_directory):
    return data_directory / "cities/town"


def test_changed_input_is_stale_until_refreshed_or_reverted(ui, town, data_directory):
    assert (
        ui.find_unsynced_assets("town"),
        ui.find_unmaterialized_assets("town"),
        ui.evaluate_sensor().run_requests,
    ) == (set(), set(), [])
    (town / "city.toml").write_text("[lists]\nlength = 3")
    ui.evaluate_sensor("observe_cities")
    assert ui.find_unsynced_assets("town") == {"recommendations", "new_poi_recommendations"}
    assert "the lists setting changed" in ui.find_failed_checks("up_to_date", "town")["recommendations"]
    (town / "city.toml").unlink()
    ui.evaluate_sensor("observe_cities")
    assert (ui.find_unsynced_assets("town"), ui.find_failed_checks("up_to_date", "town")) == (set(), {})

    append_text(town / "visits.csv", "late,1,1700000000\n")
    ui.evaluate_sensor("observe_cities")
    assert ui.find_unsynced_assets("town") == {"check_ins"}
    assert ui.find_failed_checks("up_to_date", "town").keys() == {*find_downstream_assets("check_ins"), "publication"}
    assert ui.find_unsynced_assets("hills") == set() == ui.find_failed_checks("up_to_date", "hills").keys()
    run_refresh(data_directory)
    assert (ui.find_unsynced_assets("town"), ui.find_failed_checks("up_to_date", "town")) == (set(), {})


def test_refresh_marks_earlier_benchmark_stale(ui, town, data_directory):
    tables = ["benchmark_recommendations"]
    for _ in range(2):
        run_cli("benchmark", "town", "--method=popularity", "--protocol=warm", "--seeds=1", "--data", data_directory)
        assert (ui.find_unsynced_assets("town", tables), ui.find_failed_checks("up_to_date", "town", tables)) == (
            set(),
            {},
        )
        append_text(town / "visits.csv", "late,1,1700000000\n")
        run_refresh(data_directory)
        assert (
            ui.find_unsynced_assets("town", tables)
            == set(tables)
            == ui.find_failed_checks("up_to_date", "town", tables).keys()
        )


def test_materializing_one_asset_reports_stale_assets_and_hint(ui, town, data_directory):
    append_text(town / "visits.csv", "late,1,1700000000\n")
    stale_count = len(find_downstream_assets("check_ins"))
    for asset in ("visits", "publication"):
        result = ui.materialize("town", asset)
        assert not result.success
        assert (
            f"Run the job refresh. Stale: check_ins (its files changed) and {stale_count - 1} more. "
            in ui.get_run_messages(result)
        )
    result = ui.materialize("town", "check_ins")
    assert result.success
    assert "Run the job refresh. Stale: map_areas (check_ins changed)" in ui.get_run_messages(result)
    assert "The database does not contain this run's results yet." in ui.get_run_messages(result)
    assert "visits" in ui.find_failed_checks("up_to_date", "town")
    assert ui.materialize("town").success
    assert run_query(data_directory, "SELECT city FROM visits WHERE user_id = 'late'") == [("town",)]
    assert (
        ui.find_unsynced_assets("town"),
        ui.find_failed_checks("up_to_date", "town"),
        ui.find_unmaterialized_assets("town"),
    ) == (set(), {}, set())


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("cities/town/city.toml", b"prest = 'paper'", "city.toml: unknown setting prest. Did you mean 'preset'"),
        ("cities/town/pois.csv", b"name,lat,lon\nCaf\xe9,1,2\n", "pois.csv is not UTF-8 text. Save it as UTF-8"),
        ("sql/mine.sql", b"SELECT nonsense FROM visits", "Fix or remove that file"),
    ],
)
def test_invalid_file_fails_run_and_restoring_it_recovers(ui, town, data_directory, file, content, message):
    (path := data_directory / file).parent.mkdir(exist_ok=True)
    original = path.read_bytes() if path.exists() else b""
    path.write_bytes(content)
    [request] = ui.evaluate_sensor().run_requests
    text = ui.get_run_messages(ui.execute_request(request))
    assert message in text
    assert path.name in text
    assert "dagster._core" not in text + run_cli("refresh", "--data", data_directory).err
    assert "publication" in ui.find_unmaterialized_assets(request.partition_key)
    ui.execute_sensor_runs()
    assert "failed; see its logs" in ui.evaluate_sensor().skip_message
    path.write_bytes(original)
    assert [result.success for result in ui.execute_sensor_runs()] == [True]
    assert (
        ui.find_unmaterialized_assets(request.partition_key) == set() == ui.find_unsynced_assets(request.partition_key)
    )
    assert ui.evaluate_sensor().skip_message == "Nothing is due."


def test_reexecution_succeeds_after_file_is_restored(ui, town):
    original = (pois := town / "pois.csv").read_text()
    pois.write_text("nonsense")
    [request] = ui.evaluate_sensor().run_requests
    failed = ui.execute_request(request)
    pois.write_text(original)
    job, selection = ui.defs.resolve_job_def("refresh"), frozenset(request.asset_selection)
    lineage = {"root_run_id": failed.run_id, "parent_run_id": failed.run_id, "asset_selection": selection}
    run = ui.instance.create_run_for_job(job, run_config=QUIET_RUN_CONFIG, tags=request.tags, **lineage)
    assert execute_run(InMemoryJob(job), run, ui.instance).success
    assert ui.find_unmaterialized_assets("town") == set()


def test_check_warning_is_limited_to_its_partition(ui, data_directory):
    append_text(add_small_city(data_directory, "osaka") / "pois.csv", "99,Far away,park,10,10\n")
    add_small_city(data_directory, "kumamoto")
    run_refresh(data_directory, "osaka")
    ui.execute_sensor_runs()
    assert "Far away" in ui.find_failed_checks("no_outlier", "osaka")["pois"]
    assert ui.find_failed_checks("no_outlier", "kumamoto") == {}


def test_refreshes_after_failure_report_all_assets_and_prune_old_events(ui, data_directory, monkeypatch):
    monkeypatch.setattr("geoassets.defs.run_retention.RUNS_KEPT_PER_CITY", 3)
    city_directory = add_small_city(data_directory, "town")
    with mock.patch("geoassets.evaluation.itineraries.summarise_predictions", side_effect=RuntimeError("out of luck")):
        assert run_cli("refresh", "--data", data_directory).code == 1
    assert {"itinerary_metrics", "publication"} <= ui.find_unmaterialized_assets("town") < set(REFRESHED_ASSETS)
    for index in range(5):
        (city_directory / "city.toml").write_text(f"[lists]\nlength = {index + 1}")
        run_refresh(data_directory, "town")
    assert ui.find_unmaterialized_assets("town") == set() == ui.find_unsynced_assets("town")
    history = ui.instance.fetch_materializations(
        dg.AssetRecordsFilter(ui.get_asset_key("recommendations"), ["town"]), 100
    )
    assert len(history.records) == 3


def test_old_runs_are_deleted_unless_they_hold_latest_materialization(ui, monkeypatch):
    monkeypatch.setattr("geoassets.defs.run_retention.RUNS_KEPT_PER_CITY", 1)
    run_ids = [ui.materialize("hills", asset).run_id for asset in ("streets", "cities", "cities", "cities")]
    assert {run.run_id for run in ui.instance.get_runs()} == {run_ids[0], *run_ids[2:]}
