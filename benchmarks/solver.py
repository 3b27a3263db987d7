"""Timings of the route solver, of leave-one-out evaluation and of single plan requests."""

import random
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pulp

import geoassets
from benchmarks.measurement import (
    create_city_directory,
    create_temporary_directory,
    measure_command,
    measure_seconds,
    print_table,
)
from benchmarks.stages import build_tables
from geoassets.demo.cities import write_city_with_pois
from geoassets.demo.town import Town
from geoassets.evaluation.itineraries import select_query_trip_indices
from geoassets.itineraries.methods.markov import MarkovPath
from geoassets.itineraries.solver.integer_program import solve_integer_program
from geoassets.itineraries.solver.problem import RouteProblem, build_route_problem
from geoassets.itineraries.solver.solve import solve_route_problem
from geoassets.itineraries.trips import Trips

CHEN_CITIES = ("edinburgh", "glasgow", "melbourne", "osaka", "toronto")
"""The five cities of Chen, Ong and Xie (CIKM 2016)."""


def _build_leave_one_out_problem(trips: Trips, trip_index: int) -> RouteProblem:
    model, query = MarkovPath().fit(trips.filter_stops(trips.trips != trip_index)), trips.build_query(trip_index)
    return build_route_problem(model.mask_gains(model.gains(query), query), query.start, query.end, query.length - 1)


def _refit_and_solve(trips: Trips, trip_index: int) -> None:
    solve_route_problem(_build_leave_one_out_problem(trips, trip_index))


def measure_all_queries(data_directory: Path) -> None:
    """Print solver times on all queries of `CHEN_CITIES`, and compare a sample of 40 with PuLP and CBC."""
    problems, refit_durations = [], []
    for city in (build_tables(data_directory, name, "trajectory_stops", "pois") for name in CHEN_CITIES):
        trips = Trips.from_tables(city.trajectory_stops, city.pois)
        for trip_index in select_query_trip_indices(trips):
            problems.append(_build_leave_one_out_problem(trips, trip_index))
            refit_durations.append(measure_seconds(partial(_refit_and_solve, trips, trip_index)))
    solve_durations = [measure_seconds(partial(solve_route_problem, problem), 3) for problem in problems]
    sample_indices = random.Random(0).sample(range(len(problems)), 40)
    cbc_durations = []
    equal_optimum_count = 0
    for problem in (problems[index] for index in sample_indices):
        solutions: list = []
        cbc_durations.append(
            measure_seconds(lambda: solutions.append(solve_integer_program(problem, pulp.COIN_CMD(msg=False))))  # noqa: B023
        )
        route = solutions[0][0]
        equal_optimum_count += (
            abs(problem.gains[route[:-1], route[1:]].sum() - solve_route_problem(problem).gains[0]) < 1e-6
        )
    median_solve_seconds = float(np.median([solve_durations[index] for index in sample_indices]))
    print_table(
        ["measure", "value"],
        [
            (
                "queries proven optimal",
                f"{sum(solve_route_problem(problem).is_proven for problem in problems)} of {len(problems)}",
            ),
            ("slowest query, s", max(solve_durations)),
            ("leave-one-out with refit, median ms", 1e3 * float(np.median(refit_durations))),
            ("sample of 40: our median, µs", 1e6 * median_solve_seconds),
            ("sample of 40: MTZ in PuLP with CBC, median s", float(np.median(cbc_durations))),
            ("ratio", float(np.median(cbc_durations)) / median_solve_seconds),
            ("equal optima", f"{equal_optimum_count} of 40"),
        ],
    )


def measure_plan_requests(data_directory: Path) -> None:
    """Print the median and maximum latency of `city.plan` by city and method."""
    rows = []
    with create_temporary_directory() as temporary_directory:
        for name in ("edinburgh", "melbourne"):
            shutil.copytree(
                data_directory / "cities" / name,
                temporary_directory / "cities" / name,
                ignore=shutil.ignore_patterns("pictures"),
            )
        write_city_with_pois(
            create_city_directory(temporary_directory, "1000 places"),
            Town(0, 1001, 8000, tagged_share=0),
            with_pictures=False,
        )
        measure_command("refresh", "--data", temporary_directory)
        for name in ("edinburgh", "melbourne", "1000 places"):
            city = geoassets.open(temporary_directory).city(name)
            routes = city.table("itinerary_predictions").filter(method="default")["actual"].to_list()
            for method in ("markov_path", "default"):
                city.plan(routes[0][0], routes[0][-1], 10, method=method)
                durations = [
                    measure_seconds(
                        lambda: city.plan(route[0], route[-1], 10 if name[0] == "1" else len(route), method=method)  # noqa: B023
                    )
                    for route in routes
                ]
                label = name + ", 10 stops" if name[0] == "1" else name
                rows.append((label, method, 1e3 * float(np.median(durations)), 1e3 * max(durations)))
    print_table(["city", "method", "median ms", "slowest ms"], rows)


BENCHMARK_FUNCTIONS = (measure_all_queries, measure_plan_requests)
