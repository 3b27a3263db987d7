"""A heuristic for plans of one or more days: a team orienteering problem with time windows.

It runs simulated annealing over ruin-and-recreate moves. The vehicle routing library PyVRP needs seconds to reach the
same utility, and cannot model a lunch break at the traveller's current location.
"""

import time
from typing import NamedTuple

import numpy as np

from geoassets.common.jit import jit_compile
from geoassets.itineraries.solver.problem import FORBIDDEN_GAIN, MIN_FEASIBLE_GAIN, RouteProblem
from geoassets.itineraries.solver.ruin_recreate import (
    NodeRanking,
    Plan,
    copy_plan,
    insert_stops_greedily,
    remove_random_stops,
)
from geoassets.itineraries.solver.schedule import DayParameters, ScheduleTimes, schedule_day
from geoassets.itineraries.solver.search import Incumbents, update_incumbents
from geoassets.itineraries.solver.solve import Solution

_ITERATIONS_PER_DAY = 1000
_ANNEALING_CYCLES = 4
_INITIAL_TEMPERATURE, _FINAL_TEMPERATURE = 0.3, 0.01
"""Temperatures, as fractions of the mean gain per stop."""
_SPREAD_WEIGHT = 1.5
"""The weight of the pairwise travel minutes between a day's stops. It keeps each day in one district."""
_EMPTY_DAY_PENALTY_MINUTES = 500
"""The penalty for a day without stops in a plan of several days."""
_VIOLATION_PENALTY = 1e6
"""Subtracted for each missing required node and each step short of `problem.min_steps`. It outweighs all gains."""
_MIN_GAIN = -1e3
_MAX_STOPS_PER_DAY = 60


class _SearchState(NamedTuple):
    current_plan: Plan
    trial_plan: Plan
    best_plan: Plan
    times: ScheduleTimes
    incumbents: Incumbents
    """The best feasible plans, each with the routes of its days concatenated."""


def search_days(
    problem: RouteProblem, day_parameters: DayParameters, plan_count: int = 1, timeout_seconds: float | None = None
) -> Solution:
    """Return up to `plan_count` best plans found, with distinct node sets.

    Each route concatenates the days' routes from start to end. `timeout_seconds` is checked after each annealing cycle.
    """
    deadline = time.monotonic() + (np.inf if timeout_seconds is None else timeout_seconds)
    gains = problem.gains.clip(min=_MIN_GAIN)
    if problem.gains[problem.start, problem.end] < MIN_FEASIBLE_GAIN:
        gains[problem.start, problem.end] = 0
        problem = problem._replace(min_steps=max(problem.min_steps, 2))
    # With a fixed number of stops, a stop with a negative gain is still needed, so shift the gains up.
    gain_offset = -gains[gains > _MIN_GAIN].min(initial=0) * 2 * (problem.min_steps == problem.max_steps)
    problem = problem._replace(gains=gains + gain_offset, max_steps=min(problem.max_steps, _MAX_STOPS_PER_DAY))
    ranking = NodeRanking.from_problem(problem)
    plan_shape = (day_parameters.day_count, problem.max_steps + 1)
    incumbents = Incumbents(
        np.zeros((plan_count, plan_shape[0] * plan_shape[1]), np.int64),
        np.zeros(plan_count, np.int64),
        np.full(plan_count, FORBIDDEN_GAIN),
    )
    current_plan, trial_plan, best_plan = (Plan.create_empty(problem, plan_shape) for _ in range(3))
    state = _SearchState(current_plan, trial_plan, best_plan, ScheduleTimes(*np.zeros((4, *plan_shape))), incumbents)
    for cycle in range(_ANNEALING_CYCLES):
        _run_annealing_cycle(
            problem, day_parameters, ranking, state, _ITERATIONS_PER_DAY * day_parameters.day_count, cycle
        )
        if time.monotonic() >= deadline:
            break
    routes = [
        route[:length].tolist() for route, length in zip(incumbents.routes, incumbents.lengths, strict=True) if length
    ]
    total_gains = [
        gain - gain_offset * (len(route) - 1) for route, gain in zip(routes, incumbents.gains.tolist(), strict=False)
    ]
    return Solution(routes, total_gains, False)


@jit_compile(_nrt=False)
def _evaluate_plan(
    problem: RouteProblem, day_parameters: DayParameters, plan: Plan, times: ScheduleTimes
) -> tuple[float, int]:
    """Return the gain of `plan` minus waiting, spread and imbalance costs, and its number of violations.

    A violation is a missing required node or a step short of `problem.min_steps`.
    """
    objective = 0.0
    stay_sum = 0.0
    stay_square_sum = 0.0
    step_count = 1
    violation_count = 0
    for node in range(len(problem.stay_minutes)):
        violation_count += problem.is_required[node] and not plan.is_used[node]
    for day in range(day_parameters.day_count):
        route = plan.routes[day]
        length = plan.lengths[day]
        gain = 0.0
        stay_minutes = 0.0
        for stop in range(1, length):
            gain += problem.gains[route[stop - 1], route[stop]]
            stay_minutes += problem.stay_minutes[route[stop]]
        spread_minutes = 0.0
        is_empty = length == 2 and day_parameters.day_count > 1
        if day_parameters.day_count > 1:
            for stop in range(2, length - 1):
                for earlier_stop in range(1, stop):
                    spread_minutes += problem.travel_minutes[route[earlier_stop], route[stop]] / (length - 2)
        wait_minutes = (
            times.departure_after_lunch[day, length - 1] - day_parameters.lunch_minutes - plan.busy_minutes[day]
        )
        # The factor 1 - 1e-5 * day breaks ties so that the best day comes first.
        objective += gain * (1 - 1e-5 * day) - day_parameters.minute_cost * (
            max(wait_minutes, 0) / 2 + _SPREAD_WEIGHT * spread_minutes + _EMPTY_DAY_PENALTY_MINUTES * is_empty
        )
        stay_sum = stay_sum + stay_minutes
        stay_square_sum = stay_square_sum + stay_minutes**2
        step_count = step_count + length - 2
    imbalance = (stay_square_sum - stay_sum**2 / day_parameters.day_count) / 60
    return objective - day_parameters.minute_cost * imbalance, violation_count + max(problem.min_steps - step_count, 0)


@jit_compile(_nrt=False)
def _record_incumbent(
    day_parameters: DayParameters, plan: Plan, objective: float, incumbents: Incumbents, route_buffer: np.ndarray
) -> None:
    """Insert the concatenated routes of `plan` into `incumbents` if `objective` ranks among them."""
    if objective > incumbents.gains[-1]:
        length = 0
        for day in range(day_parameters.day_count):
            for stop in range(plan.lengths[day]):
                route_buffer[length] = plan.routes[day, stop]
                length += 1
        update_incumbents(incumbents, route_buffer, length, objective)


@jit_compile()
def _run_annealing_cycle(
    problem: RouteProblem,
    day_parameters: DayParameters,
    ranking: NodeRanking,
    state: _SearchState,
    iteration_count: int,
    seed: int,
) -> None:
    """Run one cooling schedule of `iteration_count` moves, starting from the best plan so far."""
    np.random.seed(seed)
    current_plan, trial_plan, best_plan, times, incumbents = state
    route_buffer = np.empty(current_plan.routes.size, np.int64)
    noise = np.ones(len(problem.stay_minutes))
    copy_plan(best_plan, current_plan)
    current_objective = best_objective = -np.inf
    temperature = cooling_rate = 0.0
    for iteration in range(iteration_count):
        copy_plan(current_plan, trial_plan)
        if iteration:
            remove_random_stops(problem, ranking, trial_plan)
        is_feasible = True
        for day in range(day_parameters.day_count):
            is_feasible &= schedule_day(
                problem, day_parameters, day, trial_plan.routes[day], trial_plan.lengths[day], times
            )
        if is_feasible and len(incumbents.gains) > 1:  # A runner-up may be this plan with a stop removed.
            objective, violation_count = _evaluate_plan(problem, day_parameters, trial_plan, times)
            _record_incumbent(
                day_parameters, trial_plan, FORBIDDEN_GAIN if violation_count else objective, incumbents, route_buffer
            )
        if not is_feasible or not insert_stops_greedily(problem, day_parameters, ranking, trial_plan, times, noise):
            continue
        objective, violation_count = _evaluate_plan(problem, day_parameters, trial_plan, times)
        if not violation_count:
            _record_incumbent(day_parameters, trial_plan, objective, incumbents, route_buffer)
        if not temperature:
            gain_per_stop = abs(objective) / (trial_plan.lengths.sum() - day_parameters.day_count) + 1e-12
            temperature = _INITIAL_TEMPERATURE * gain_per_stop
            final_temperature = min(_FINAL_TEMPERATURE * gain_per_stop, 2 * day_parameters.minute_cost + 1e-12)
            cooling_rate = (final_temperature / temperature) ** (1 / iteration_count)
        objective -= _VIOLATION_PENALTY * violation_count
        if objective > current_objective + temperature * cooling_rate**iteration * np.log(np.random.random() + 1e-300):
            current_objective = objective
            copy_plan(trial_plan, current_plan)
            if objective > best_objective:
                best_objective = objective
                copy_plan(trial_plan, best_plan)
