import socket

import dagster as dg
import requests

from geoassets.defs.instance import open_instance
from geoassets.storage.data_directory import DataDirectory
from geoassets_tests.helpers import (
    GEOASSETS_COMMAND,
    add_small_city,
    append_text,
    find_free_port,
    get_published_cities,
    run_process,
    run_query,
    run_refresh,
    wait_until,
)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def toggle_sensor(base_url, action):
    sensor = '{repositoryName: "__repository__", repositoryLocationName: "geoassets", sensorName: "changed_cities"}'

    def post_graphql(text):
        return requests.post(f"{base_url}/graphql", json={"query": text}, timeout=30).json()["data"]

    state = post_graphql(f"{{sensorOrError(sensorSelector: {sensor}) {{... on Sensor {{sensorState {{id status}}}}}}}}")
    state = state["sensorOrError"]["sensorState"]
    argument = f'id: "{state["id"]}"' if action == "stop" else f"sensorSelector: {sensor}"
    post_graphql(f"mutation {{{action}Sensor({argument}) {{__typename}}}}")
    return state["status"]


def test_ui_shows_graph_and_staleness_launches_runs_and_builds_new_city(data_directory, tmp_path, browser):
    port = find_free_port()
    base_url = f"http://127.0.0.1:{port}"
    with run_process([*GEOASSETS_COMMAND, "ui", "--data", data_directory, "--port", port], tmp_path / "ui.log"):
        wait_until(lambda: is_listening(port))
        page = browser.new_page(viewport={"width": 1700, "height": 1100})
        page.route(lambda url: not url.startswith(base_url), lambda route: route.abort())
        page.set_default_timeout(60_000)
        page.goto(f"{base_url}/asset-groups")
        for group in ("sources", "mining", "features", "models", "results", "evaluation"):
            page.get_by_text(group, exact=True).first.wait_for()

        assert toggle_sensor(base_url, "stop") == "RUNNING"
        append_text(data_directory / "cities/hills/city.toml", 'name = "Clicked"')

        def is_unsynced():
            page.goto(f"{base_url}/assets/cities?view=partitions&partition=hills")
            page.get_by_text("Latest materialization").wait_for()
            page.wait_for_timeout(1000)
            return page.get_by_text("Unsynced").count()

        wait_until(is_unsynced, 60)
        page.goto(f"{base_url}/locations/geoassets/jobs/refresh")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_text("Select a partition or create one").click()
        page.get_by_text("hills", exact=True).first.click()
        page.get_by_text("Launch runs to materialize").click()
        page.get_by_role("button", name="Launch 1 run").click()
        # The page's requests progress only while Playwright itself is waiting.
        wait_until(
            lambda: page.wait_for_timeout(200) or run_query(data_directory, "FROM cities WHERE name = 'Clicked'")
        )
        assert not is_unsynced()

        with open_instance(DataDirectory.from_path(data_directory)) as instance:
            [manual_run] = wait_until(
                lambda: instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS])), 60
            )
            page.goto(f"{base_url}/runs/{manual_run.run_id}")
            page.get_by_role("button", name="Re-execute").first.click()
            reexecution_filter = dg.RunsFilter(
                statuses=[dg.DagsterRunStatus.SUCCESS], tags={"dagster/parent_run_id": manual_run.run_id}
            )
            wait_until(lambda: page.wait_for_timeout(200) or instance.get_runs(reexecution_filter), 60)
        page.close()

        toggle_sensor(base_url, "start")
        add_small_city(data_directory, "dropped")
        add_small_city(data_directory, "typed", seed=1)
        run_refresh(data_directory, "typed", "hills")
        wait_until(lambda: {"dropped", "typed"} <= get_published_cities(data_directory))
    assert run_query(data_directory, "SELECT count(*) = count(DISTINCT (city, visit_id)) FROM visits") == [(True,)]
    with open_instance(DataDirectory.from_path(data_directory)) as instance:
        assert instance.get_runs(
            dg.RunsFilter(tags={"dagster/sensor_name": "changed_cities", "dagster/partition": "dropped"})
        )
