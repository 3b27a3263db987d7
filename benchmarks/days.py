"""Single-day and multi-day planning on a loaded city, compared with PyVRP."""

import shutil
import statistics
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pyvrp
from pyvrp.stop import MaxRuntime

import geoassets
from benchmarks.measurement import create_temporary_directory, measure_command, measure_seconds, print_table
from geoassets.itineraries.plans.formulation import Formulation
from geoassets.itineraries.plans.request import Request
from geoassets.itineraries.plans.utility import compute_base_utility

_FIRST_DAY = datetime(2027, 5, 14, 9)
_COMPARED_START_COUNT, _PYVRP_TIMEOUT_SECONDS = 6, 10
_PRIZE_SCALE = 1_000_000


def compute_pyvrp_utility(formulation: Formulation, poi_utilities: np.ndarray, timeout_seconds: float) -> float:
    """Return the total utility that PyVRP reaches with default settings in `timeout_seconds`, or 0 if infeasible.

    It gets the same POIs, stays, travel times and opening hours, in whole seconds. It supports one time window per
    POI, so the city must use only assumed default opening hours, as Rome does.
    """
    problem = formulation.problem
    model = pyvrp.Model()
    nodes = range(len(formulation.problem.stay_minutes) - 1)
    locations = [model.add_location(*formulation.nodes.get_waypoint(node)[:2]) for node in nodes]
    depot = model.add_depot(locations[0])
    model.add_vehicle_type(
        formulation.day_parameters.day_count,
        start_depot=depot,
        end_depot=depot,
        tw_late=int(60 * problem.budget_minutes),
    )
    for node in nodes[1:]:
        [(open_minute, close_minute)], stay_minutes = (
            formulation.nodes.openings[node][0].windows,
            problem.stay_minutes[node],
        )
        minutes_by_parameter = {
            "service_duration": stay_minutes,
            "tw_early": open_minute,
            "tw_late": max(open_minute, close_minute - stay_minutes),
        }
        prize = round(_PRIZE_SCALE * poi_utilities[formulation.nodes.poi_indices[node]])
        model.add_client(
            locations[node],
            **{name: round(60 * minutes) for name, minutes in minutes_by_parameter.items()},
            prize=prize,
            required=False,
        )
    for origin in nodes:
        for destination in nodes:
            duration = round(60 * problem.travel_minutes[origin, destination])
            model.add_edge(locations[origin], locations[destination], distance=duration, duration=duration)
    solution = model.solve(MaxRuntime(timeout_seconds), display=False, collect_stats=False).best
    return solution.prizes() / _PRIZE_SCALE if solution.is_feasible() else 0.0


def compare_with_pyvrp(data_directory: Path) -> None:
    """Print planning times and the utility relative to PyVRP's, starting from randomly sampled POIs.

    Utility is compared on days without lunch, which PyVRP cannot schedule.
    """
    with create_temporary_directory() as temporary_directory:
        shutil.copytree(data_directory / "cities/rome", temporary_directory / "cities/rome")
        measure_command("refresh", "--data", temporary_directory)
        city = geoassets.open(temporary_directory).city("rome")
        service = city._planner
        rows = []
        poi_utilities, waypoints = compute_base_utility(service.city), service.city.catalogue.waypoints
        start_points = [
            waypoints[poi][:2] for poi in np.random.default_rng(0).choice(len(waypoints), 40, replace=False)
        ]
        city.plan_days(start_points[0], 1, _FIRST_DAY)
        for day_count in (1, 3, 7, 14):

            def plan_stops(start_point: tuple[float, float], day_count: int = day_count) -> list:
                return [day.stops for day in city.plan_days(start_point, day_count, _FIRST_DAY)]

            durations = [
                measure_seconds(partial(plan_stops, start_point)) for start_point in start_points[: 40 // day_count]
            ]
            utility_ratios = []
            for start_point in start_points[: _COMPARED_START_COUNT if day_count <= 3 else 2]:
                request = Request(start_point, start_point, hours=9, at=_FIRST_DAY, days=day_count, lunch=None)
                poi_ids = [poi for day in service.plan_itineraries(request) for poi in day.poi_ids]
                plan_utility = poi_utilities[service.city.catalogue.find_indices(poi_ids)].sum()
                utility_ratios.append(
                    plan_utility
                    / compute_pyvrp_utility(service.formulate_problem(request), poi_utilities, _PYVRP_TIMEOUT_SECONDS)
                )
            arguments = ("plan", "rome", "--start=Pantheon", f"--days={day_count}", "--data", temporary_directory)
            min_command_seconds = min(measure_command(*arguments)[0] for _ in range(3))
            rows.append(
                (
                    day_count,
                    1000 * statistics.median(durations),
                    min_command_seconds,
                    *(f"{ratio:.3f}" for ratio in (np.mean(utility_ratios), min(utility_ratios))),
                )
            )
    print_table(["days", "plan_days, median ms", "the command, s", "worth over PyVRP's, mean", "least"], rows)


BENCHMARK_FUNCTIONS = (compare_with_pyvrp,)
