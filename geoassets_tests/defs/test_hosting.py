"""The definitions in a host deployment with a separate executor, IO manager, jobs and partitions."""

import shutil

import dagster as dg
import polars as pl
import pytest

import geoassets
from geoassets.definitions import build
from geoassets.defs import run_monitoring, run_retention
from geoassets_tests.defs.deployment import QUIET_RUN_CONFIG, Deployment
from geoassets_tests.helpers import append_text, read_all_tables, run_query, run_refresh


@pytest.fixture
def instance(tmp_path, request):
    """Yield a host's instance. Dagster's default event log is several times slower, so one test asks for it."""
    event_log = {"module": "geoassets.defs.internals", "class": "PooledEventLog", "config": {"base_dir": str(tmp_path)}}
    overrides = {} if getattr(request, "param", None) == "default" else {"event_log_storage": event_log}
    with dg.instance_for_test(overrides, temp_dir=str(tmp_path)) as opened:
        yield opened


def test_host_assets_load_tables_as_frames(data_directory, instance, no_debounce):
    geo = build(data_directory, key_prefix="geo")
    cities = geo.resolve_assets_def(["geo", "visits"]).partitions_def

    @dg.asset(partitions_def=cities, ins={"visits": dg.AssetIn(key_prefix="geo")})
    def city_visits(visits: pl.DataFrame) -> pl.DataFrame:
        return visits

    @dg.asset(ins={"pois": dg.AssetIn(key_prefix="geo")})
    def all_pois(pois: pl.LazyFrame) -> pl.DataFrame:
        return pois.collect()

    host_definitions = dg.Definitions(
        [city_visits, all_pois],
        jobs=[
            dg.define_asset_job("refresh", [dg.AssetKey(["geo", "visits"]), city_visits.key]),
            dg.define_asset_job("all", [all_pois]),
        ],
        resources={"io_manager": dg.mem_io_manager, "city": "theirs"},
        executor=dg.multiprocess_executor,
    )
    host = Deployment(
        dg.Definitions.merge(geo, build(data_directory, key_prefix="other"), host_definitions), instance, ("geo",)
    )
    dg.Definitions.validate_loadable(host.defs)
    assert [result.success for result in host.execute_sensor_runs()] == [True, True], (
        "what the command line built is reported"
    )
    assert host.find_unmaterialized_assets("hills") == set()
    assert not host.evaluate_sensor().run_requests

    project = geoassets.open(data_directory)
    result = host.defs.resolve_job_def("refresh").execute_in_process(QUIET_RUN_CONFIG, instance, "hills")
    assert result.output_for_node("city_visits").equals(project.city("hills").table("visits"))
    result = host.defs.resolve_job_def("all").execute_in_process(QUIET_RUN_CONFIG, instance)
    assert result.output_for_node("all_pois").sort("city", maintain_order=True).equals(project.table("pois"))


def define_host_job():
    """Return a host's job of the assets that the `lists` setting affects, with a process per step."""
    selection = dg.AssetSelection.assets("recommendations", "new_poi_recommendations", "publication")
    job = dg.define_asset_job("host_job", selection, executor_def=dg.multiprocess_executor)
    return dg.Definitions.merge(build(), dg.Definitions(jobs=[job])).resolve_job_def("host_job")


def test_multiprocess_executor_matches_local_refresh(data_directory, tmp_path, ui):
    append_text(data_directory / "cities/hills/city.toml", "\n[lists]\nlength = 2")
    # Reading the open SQLite files would release this process's locks on them.
    expected = shutil.copytree(
        data_directory, tmp_path / "expected", symlinks=True, ignore=shutil.ignore_patterns("dagster")
    )
    run_refresh(expected)
    job, tags = dg.reconstructable(define_host_job), {"dagster/partition": "hills"}
    with dg.execute_job(job, ui.instance, run_config=QUIET_RUN_CONFIG, tags=tags) as result:
        assert result.success
        assert len({event.pid for event in result.get_step_success_events()}) == 3
    assert run_query(data_directory, "SELECT max(rank) FROM recommendations WHERE city = 'hills'") == [(2,)]
    assert read_all_tables(data_directory) == read_all_tables(expected)
    assert (
        ui.find_unmaterialized_assets("hills"),
        ui.find_unsynced_assets("hills"),
        ui.find_failed_checks("up_to_date", "hills"),
    ) == (set(), set(), {})


@pytest.mark.parametrize(("prefix", "instance"), [((), "default"), (("geo",), "pooled")], indirect=["instance"])
def test_host_runs_and_partitions_are_not_modified(data_directory, instance, monkeypatch, no_debounce, prefix):
    monkeypatch.setattr(run_monitoring, "_SILENCE_TIMEOUT_SECONDS", -1)
    monkeypatch.setattr(run_retention, "RUNS_KEPT_PER_CITY", 0)
    host, status = Deployment(build(data_directory, prefix), instance, prefix), dg.DagsterRunStatus
    instance.add_dynamic_partitions("city", ["paris", "hills"])
    host_runs = [
        instance.add_run(dg.DagsterRun(job, tags={"dagster/partition": city}, status=state, asset_selection=selection))
        for job, selection in (("etl", None), ("__ASSET_JOB", {dg.AssetKey("sales"), host.get_asset_key("visits")}))
        for city in ("hills", "2027-01-01")
        for state in (status.STARTED, status.SUCCESS)
    ]
    # Each run selects two assets, since a step is slow on the default event log.
    cities = [request.partition_key for request in host.evaluate_sensor().run_requests]
    assert [host.materialize(city, "pois", "visits").success for city in cities] == [True, True]
    append_text(data_directory / "cities/harbour/city.toml", "\n[lists]\nlength = 1")
    run_refresh(data_directory)
    assert host.materialize("harbour", "recommendations", "publication").success
    shutil.rmtree(data_directory / "cities/hills")
    host.evaluate_sensor()
    assert [instance.get_run_by_id(run.run_id).status for run in host_runs] == [run.status for run in host_runs]
    assert set(instance.get_dynamic_partitions("city")) - {"harbour"} == {"paris", "hills"}
    assert instance.get_materialized_partitions(host.get_asset_key("visits")) == {"harbour"}
    assert not prefix or instance.get_dynamic_partitions("geo_city") == ["harbour"]
