"""Timings of every feature through every interface, on a generated city at typical and tenfold size."""

from collections.abc import Callable
from pathlib import Path

import geoassets
from benchmarks.measurement import (
    create_city_directory,
    create_temporary_directory,
    get_peak_megabytes,
    measure_command,
    measure_seconds,
    print_table,
    run_in_new_process,
)
from geoassets.demo.cities import write_city_with_pois
from geoassets.demo.town import Town

TOWNS = (Town(7, 40, 2500, stops_per_trip=1.8), Town(7, 400, 25_000, stops_per_trip=1.8))
_COMMANDS = {
    "refresh, first": "refresh",
    "refresh, nothing changed": "refresh",
    "status": "status",
    "--help": "--help",
    "sql": "sql FROM\xa0city_overview",
    "recommend": "recommend town --user u001",
    "plan": "plan town --start 1 --end 2 --stops 5",
    "plan, three days": "plan town --start 1 --days 3",
    "travel": "travel town 1 2",
    "report": "report town",
    "export": "export town",
    "benchmark, warm, default": "benchmark town --method default --protocol warm --seeds 1",
}
_SQL_FROM_CLAUSES = (
    "city_overview",
    "leaderboard",
    "top_places('town', in_season := 'summer', who := 'visitor')",
    "flows('town')",
    "seasonality('town')",
    "trends('town')",
    "typical_stays('town')",
    "similar_places('town', '1')",
    "places_near(54.2, -4.6)",
    "recommendations_for('town', 'u001')",
    "audience('town', 'new-1')",
    "day_plans",
)


def _measure_in_process(data_directory: Path) -> dict[tuple[str, str], tuple[float, float]]:
    """Return the seconds of each SQL and Python call after one warm-up, and the process's peak megabytes so far."""
    project = geoassets.open(data_directory)
    city = project.city("town")
    calls: dict[tuple[str, str], Callable[[], object]] = {
        **{
            ("SQL", from_clause.partition("(")[0]): lambda from_clause=from_clause: project.sql(f"FROM {from_clause}")
            for from_clause in _SQL_FROM_CLAUSES
        },
        ("Python", "table"): lambda: city.table("visits"),
        ("Python", "recommend, user"): lambda: city.recommend("u001"),
        ("Python", "recommend, newcomer"): lambda: city.recommend(visited=["1", "2"], at="2026-05-16 10:00"),
        ("Python", "plan, 5 stops"): lambda: city.plan("1", "2", 5),
        ("Python", "plan, 4 hours with opening hours"): lambda: city.plan("1", hours=4, at="2026-05-16 10:00"),
        ("Python", "plan_days, three"): lambda: city.plan_days("1", 3, "2026-05-16"),
        ("Python", "travel"): lambda: city.travel("1", "2"),
        ("Python", "places"): city.places,
        ("Python", "trajectories"): city.trajectories,
    }
    results = {}
    for key, call in calls.items():
        call()
        results[key] = measure_seconds(call, 3), get_peak_megabytes()
    return results


def _measure_in_dagster(data_directory: Path) -> dict[tuple[str, str], tuple[float, float]]:
    from geoassets.definitions import build
    from geoassets.defs.instance import open_instance
    from geoassets.storage.data_directory import DataDirectory

    job = build(data_directory).resolve_job_def("refresh")

    def run_job() -> object:
        run_config = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
        with open_instance(DataDirectory.from_path(data_directory)) as instance:
            return job.execute_in_process(run_config, instance, partition_key="town")

    return {("Dagster", "materialize all, nothing changed"): (measure_seconds(run_job, 3), get_peak_megabytes())}


def measure_two_sizes(_: Path) -> None:
    """Print the duration and peak memory of each feature for both `TOWNS`."""
    results_by_size = []
    for town in TOWNS:
        with create_temporary_directory() as data_directory:
            write_city_with_pois(
                city_directory := create_city_directory(data_directory, "town"), town, with_pictures=False
            )
            results = {
                ("command line", name): measure_command(
                    "--data", data_directory, *(argument.replace("\xa0", " ") for argument in command_line.split(" "))
                )
                for name, command_line in _COMMANDS.items()
            }
            (city_directory / "city.toml").write_text("[lists]\nlength = 10")
            results["command line", "refresh, one setting changed"] = measure_command(
                "refresh", "--data", data_directory
            )
            results["command line", "extract"] = measure_command(
                "extract", city_directory / "photos.csv", "--box", "cut=-5,54,-4,55", "--data", data_directory
            )
            results_by_size.append(
                results
                | run_in_new_process(_measure_in_process, data_directory)
                | run_in_new_process(_measure_in_dagster, data_directory)
            )
    header = [f"{town.photos.height:,} photos, {unit}" for town in TOWNS for unit in ("ms", "MB")]
    rows = [
        (
            *key,
            *(
                value
                for size_results in results_by_size
                for value in (1e3 * size_results[key][0], size_results[key][1])
            ),
        )
        for key in results_by_size[0]
    ]
    print_table(["interface", "feature", *header], sorted(rows, key=lambda row: row[0].lower()))


BENCHMARK_FUNCTIONS = (measure_two_sizes,)
