"""The commands that build cities: `demo`, `refresh`, `erase`, `ui` and `worker`."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from geoassets.cli.status import format_row_counts
from geoassets.cli.terminal import (
    CitiesArgument,
    DataDirectoryOption,
    JsonOption,
    create_progress_display,
    print_message,
    print_table,
)
from geoassets.common.errors import UserError, format_suggestions
from geoassets.defs.recorder import OutcomeRecorder
from geoassets.pipeline.timing import Timing
from geoassets.storage.data_directory import DATA_DIRECTORY_VARIABLE, DataDirectory

if TYPE_CHECKING:
    from geoassets.pipeline.refresh import CityResult


def demo(
    data: DataDirectoryOption = None,
    seed: Annotated[int, typer.Option(min=0, help="Random seed of the generated cities.")] = 0,
) -> None:
    """Generate two example cities, refresh them and show results."""
    import geoassets
    from geoassets.cli.plans import print_itineraries
    from geoassets.cli.results import print_recommendations
    from geoassets.demo.cities import write_demo_cities

    data_directory = DataDirectory.from_path(data)
    cities = write_demo_cities(data_directory.cities_directory, seed)
    print_message(f"{' and '.join(cities)} are generated: their maps, places, people and routes are synthetic.", "bold")
    refresh(cities, data_directory.root)
    project = geoassets.open(data_directory.root)
    places = project.sql("SELECT name, category, users, photos FROM top_places(?) LIMIT 5", [cities[1]])
    print_table(places.columns, places.rows(), f"Places discovered in {cities[1]}, and named from its map")
    city = project.city(cities[0])
    print_recommendations(city.recommend("u001", 5), f"For user u001 in {cities[0]}")
    print_itineraries({"A Saturday": city.plan("1", hours=7, at="2026-05-16 10:00")})
    scores = project.sql(
        "SELECT task, method, metric, round(value, 3) AS value FROM leaderboard WHERE city = ? AND metric != ?",
        [cities[0], "pairs_f1"],
    )
    print_table(scores.columns, scores.rows(), "Scores, which on generated data show only that the parts work")
    data_flag = f" --data {data}" if data else ""
    print_message()
    print_message(
        f'Next: geoassets report {cities[0]}{data_flag}, geoassets sql "FROM city_overview"{data_flag}, '
        f"geoassets ui{data_flag}"
    )


def refresh(
    cities: CitiesArgument = None,
    data: DataDirectoryOption = None,
    as_json: JsonOption = False,
    accept_removal: Annotated[
        bool, typer.Option("--accept-removal", help="Publish without input files that have disappeared.")
    ] = False,
) -> None:
    """Bring cities up to date and publish them. Only what changed is computed."""
    data_directory = DataDirectory.from_path(data)
    with open_recorder(data_directory) as recorder:
        results = refresh_and_publish(
            data_directory, data_directory.select_cities(cities), recorder, as_json, accept_removal
        )
    if as_json:
        print(
            json.dumps(
                {result.city: {"computed": result.computed_steps, "reused": result.reused_steps} for result in results}
            )
        )
    if any(result.error for result in results):
        raise typer.Exit(1)


def erase(
    cities: Annotated[list[str], typer.Argument(help="Cities whose folders you have removed.")],
    data: DataDirectoryOption = None,
) -> None:
    """Unpublish removed cities and erase their stored data. A refresh does so too, unless no city remains."""
    data_directory = DataDirectory.from_path(data)
    stored_cities = data_directory.list_stored_cities()
    for city in cities:
        if city in data_directory.list_cities():
            raise UserError(
                f"Remove {data_directory.cities_directory / city} first, "
                "or the next refresh would publish the city again."
            )
        if city not in stored_cities:
            raise UserError(
                f"No stored data for city {city!r} in {data_directory.root}.{format_suggestions(city, stored_cities)}"
            )
    data_directory.create_store()
    with open_recorder(data_directory) as recorder:
        recorder.request_sync()
        publish_and_print_result(data_directory, recorder, erase=cities)
    if unerased_cities := sorted(set(cities) & set(data_directory.list_stored_cities())):
        raise UserError(
            f"A run of {', '.join(unerased_cities)} is in progress. Run this command again when it has ended."
        )
    print_message(f"Erased {', '.join(cities)}.")


def refresh_and_publish(
    data_directory: DataDirectory,
    cities: list[str],
    recorder: OutcomeRecorder,
    to_stderr: bool = False,
    accept_removal: bool = False,
) -> list["CityResult"]:
    """Refresh `cities`, print each result, publish, and return the results in the order of `cities`."""
    data_directory.create_store()  # An unwritable data directory is one error, instead of one for each city.
    if any(_is_probably_changed(data_directory, city) for city in cities):
        recorder.start_process()
    if data_directory.list_removed_cities():
        recorder.request_sync()
    from geoassets.assets.graph import STEPS
    from geoassets.pipeline.refresh import refresh_cities

    results = {}
    with _show_progress(data_directory, cities):
        for result in refresh_cities(data_directory, cities, STEPS, accept_removal):
            results[result.city] = result
            if result.has_run:
                recorder.record_timings(result.city, result.timings)
            _show_result(data_directory, result, to_stderr)
    if not all(result.error for result in results.values()) or data_directory.database.exists():
        publish_and_print_result(data_directory, recorder, to_stderr)
    return [results[city] for city in cities]


@contextmanager
def open_recorder(data_directory: DataDirectory) -> Iterator[OutcomeRecorder]:
    """Yield a `Recorder`, which records runs in Dagster. On exit, wait for it and print any error as a warning."""
    recorder = OutcomeRecorder(data_directory)
    try:
        yield recorder
    finally:
        if error := recorder.finish():
            print_message(f"The Dagster UI may not show this until its sensor has run. {error}", "yellow", stderr=True)


def _is_probably_changed(data_directory: DataDirectory, city: str) -> bool:
    """Return whether file timestamps suggest that `city` changed. It avoids the slow pipeline imports."""
    manifest = data_directory.store_directory / "cities" / city / "manifest.json"
    city_directory = data_directory.cities_directory / city
    changed_at = max(path.lstat().st_ctime for path in (city_directory, *city_directory.iterdir()))
    return not manifest.exists() or changed_at > manifest.stat().st_mtime


def publish_and_print_result(
    data_directory: DataDirectory, recorder: OutcomeRecorder, to_stderr: bool = False, erase: Sequence[str] = ()
) -> None:
    """Publish a snapshot, record its timing and print its notices. `erase` lists removed cities to erase."""
    from geoassets.assets.graph import SCHEMAS
    from geoassets.storage.publish import publish_snapshot

    started_at = time.time()
    with create_progress_display() as progress:
        progress.add_task("Publishing")
        publication = publish_snapshot(data_directory, SCHEMAS, erase)
    recorder.record_timings(None, {"publication": Timing.measure_since(started_at)})
    for notice in (*publication.sql_errors, *publication.notices):
        print_message(notice, "yellow", stderr=True)
    print_message(
        f"Published {data_directory.database}" if publication.is_new else f"{data_directory.database} is up to date",
        stderr=to_stderr,
    )


def _show_result(data_directory: DataDirectory, result: "CityResult", to_stderr: bool) -> None:
    from geoassets.assets.graph import STEPS
    from geoassets.inputs.file_groups import FILES_READ_CHECK_NAME
    from geoassets.pipeline.status import get_published_status, list_unread_file_warnings
    from geoassets.storage.store import CityStore

    city_status = get_published_status(store := CityStore(data_directory, result.city), STEPS)
    warnings = city_status.warnings
    if not result.computed_steps:  # If nothing was computed, only the unread-file warnings are shown.
        unread_file_warnings = (
            record.warnings.get(FILES_READ_CHECK_NAME) for record in store.read_records("manifest").values()
        )
        warnings = list(filter(None, unread_file_warnings))
    if result.error:
        print_message(f"{result.city} failed: {result.error}", "red", stderr=True)
    elif not result.computed_steps:
        print_message(f"{result.city}: up to date", stderr=to_stderr)
    else:
        step_counts = f"{len(result.computed_steps)} computed, {len(result.reused_steps)} reused"
        print_message(f"{result.city}: {step_counts}; {format_row_counts(city_status.rows)}", stderr=to_stderr)
        for detail in city_status.details:
            print_message(f"  {result.city}: {detail}", "dim", stderr=to_stderr)
    for warning in [*([] if result.error else warnings), *list_unread_file_warnings(store, STEPS)]:
        print_message(f"  {result.city}: {warning}", "yellow", stderr=True)


@contextmanager
def _show_progress(data_directory: DataDirectory, cities: list[str]) -> Iterator[None]:
    """Show the asset that each city is computing, in this or any other process."""
    from geoassets.storage.store import CityStore

    stop_event = threading.Event()
    with create_progress_display() as progress:
        task = progress.add_task("Starting")

        def poll_progress() -> None:
            while not stop_event.wait(0.2):
                attempts = {city: CityStore(data_directory, city).read_attempt() for city in cities}
                running_labels = [
                    f"{city}: {attempt.asset}" for city, attempt in attempts.items() if attempt and not attempt.error
                ]
                if running_labels:
                    progress.update(task, description=", ".join(running_labels))

        if not progress.disable:
            threading.Thread(target=poll_progress, daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()


def ui(
    data: DataDirectoryOption = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="Port on 127.0.0.1.")] = 3000,
) -> None:
    """Run the Dagster UI, with the sensor and the daily schedule that keep cities fresh."""
    from geoassets.common.package_resources import WORKSPACE_YAML
    from geoassets.defs.instance import open_instance

    data_directory = DataDirectory.from_path(data)
    data_directory.cities_directory.mkdir(parents=True, exist_ok=True)
    open_instance(data_directory).dispose()
    print_message(
        f"Dagster is starting at http://127.0.0.1:{port}, and watches {data_directory.cities_directory}. "
        "Stop it with Ctrl+C."
    )
    os.chdir(data_directory.dagster_home)
    python_arguments = [
        "-W",
        "ignore",
        "-m",
        "dagster",
        "dev",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workspace",
        str(WORKSPACE_YAML),
    ]
    environment = {"DAGSTER_HOME": str(data_directory.dagster_home), DATA_DIRECTORY_VARIABLE: str(data_directory.root)}
    # A shell starts a background job with SIGINT ignored, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, [sys.executable, *python_arguments], os.environ | environment)


def worker(
    data: DataDirectoryOption = None,
    queue: Annotated[list[str] | None, typer.Option(help="A Celery queue to serve, such as gpu. Repeatable.")] = None,
) -> None:
    """Run a cluster worker, which executes the runs that `geoassets ui` sends to Celery."""
    if find_spec("dagster_celery") is None:
        raise UserError("A worker needs the cluster extra. Install it with `uv sync --extra cluster`.")
    from geoassets.defs.celery import run_worker

    run_worker(DataDirectory.from_path(data), queue or ())
