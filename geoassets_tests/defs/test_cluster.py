import os
import re
import shutil
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import dagster as dg
import psutil

from geoassets.defs.instance import open_instance
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.store import CityStore
from geoassets_tests.helpers import (
    GEOASSETS_COMMAND,
    add_small_city,
    find_free_port,
    get_published_cities,
    kill_process_tree,
    read_all_tables,
    require_dependency,
    run_process,
    run_refresh,
    wait_until,
)

CITIES = ("a", "b", "c")
Status = dg.DagsterRunStatus


def test_cluster_matches_local_run_after_terminations_and_worker_kill(tmp_path):
    server_urls = [os.environ.get(name) for name in ("GEOASSETS_POSTGRES_URL", "GEOASSETS_REDIS_URL")]
    require_dependency(
        all(server_urls) and find_spec("dagster_celery"), "the cluster extra and the empty servers that .ci/run starts"
    )
    data = tmp_path / "shared"
    for seed, city in enumerate(CITIES):
        add_small_city(data, city, seed)
    run_refresh(local := shutil.copytree(data, tmp_path / "local"))
    manual = (Path(__file__).parents[2] / "docs/deployment.md").read_text()
    (data / "dagster.yaml").write_text(re.search(r"```yaml\n(storage:.*?)```", manual, re.DOTALL)[1])
    data_directory = DataDirectory.from_path(data)

    with ExitStack() as stack:
        instance = stack.enter_context(open_instance(data_directory))
        stack.enter_context(
            run_process([*GEOASSETS_COMMAND, "ui", "--data", data, "--port", find_free_port()], tmp_path / "ui.log")
        )

        def get_runs(status):
            return instance.get_runs(dg.RunsFilter(statuses=[status]))

        def terminate_run(run):
            assert instance.run_coordinator.cancel_run(run.run_id)
            wait_until(lambda: instance.get_run_by_id(run.run_id).status == Status.CANCELED, 30)
            return run.tags["dagster/partition"]

        terminated_cities = [
            terminate_run(wait_until(lambda: len(starting_runs := get_runs(Status.STARTING)) == 3 and starting_runs)[0])
        ]
        workers = [
            stack.enter_context(run_process([*GEOASSETS_COMMAND, "worker", "--data", data], tmp_path / f"{name}.log"))
            for name in "vw"
        ]
        with ExitStack() as locks:  # Block the run, so that it is in progress when it is terminated.
            for city in CITIES:
                locks.enter_context(CityStore(data_directory, city).create_lock())
            terminated_cities.append(terminate_run(wait_until(lambda: get_runs(Status.STARTED))[0]))
        assert [worker.poll() for worker in workers] == [None, None]
        [remaining_city] = set(CITIES) - set(terminated_cities)
        wait_until(lambda: get_published_cities(data) == {remaining_city})
        for city in terminated_cities:
            (data / "cities" / city / "visits.csv").touch()

        def is_first_worker_mid_build():
            locks = [
                Path(file.path).stem for file in psutil.Process(workers[0].pid).open_files() if "/locks/" in file.path
            ]
            return any(5 < len(CityStore(data_directory, city).read_records("built")) < 30 for city in locks)

        wait_until(is_first_worker_mid_build)
        kill_process_tree(workers[0])
        wait_until(lambda: get_published_cities(data) == set(CITIES), 240)
        assert [len(get_runs(status)) for status in (Status.FAILURE, Status.CANCELED)] == [1, 2]
        assert all("dagster-celery/task_id" in run.tags for run in get_runs(Status.SUCCESS) + get_runs(Status.FAILURE))
    assert read_all_tables(data) == read_all_tables(local)
