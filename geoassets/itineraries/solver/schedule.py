"""The schedule of a day's route, with a lunch break at any feasible stop.

Each stop has two times: one before lunch has been taken, and one after. An insertion at any position can thus be
checked in constant time, and lunch moves to another stop if necessary.
"""

from typing import NamedTuple

import numpy as np

from geoassets.common.jit import jit_compile
from geoassets.itineraries.solver.local_search import compute_stay_start
from geoassets.itineraries.solver.problem import RouteProblem

LONG_STAY_MINUTES = 240
"""A stay longer than this includes lunch if the stay spans the lunch window."""
TOLERANCE_MINUTES = 1e-9


class DayParameters(NamedTuple):
    """The number of days of a problem and their lunch break. Times are minutes from each day's departure."""

    day_count: int
    lunch_earliest: float
    lunch_latest: float
    lunch_minutes: float
    """Zero for no lunch."""
    minute_cost: float
    """The cost, in units of gain, of a minute of waiting or of imbalance between the days."""


class ScheduleTimes(NamedTuple):
    """Times in minutes with shape (days, route positions); infinite where infeasible."""

    departure_before_lunch: np.ndarray
    departure_after_lunch: np.ndarray
    """Both `departure_*` fields hold the earliest departure from the stop."""
    deadline_before_lunch: np.ndarray
    deadline_after_lunch: np.ndarray
    """Both `deadline_*` fields hold the latest arrival at the stop that keeps the rest of the day feasible."""


@jit_compile(_nrt=False)
def compute_lunch_end(day_parameters: DayParameters, ready_time: float) -> float:
    """Return the earliest end of a lunch that starts at or after `ready_time`; infinity if that is too late."""
    return (
        max(ready_time, day_parameters.lunch_earliest) + day_parameters.lunch_minutes
        if ready_time <= day_parameters.lunch_latest
        else np.inf
    )


@jit_compile(_nrt=False)
def compute_departures(
    problem: RouteProblem,
    day_parameters: DayParameters,
    day: int,
    node: int,
    time_before_lunch: float,
    time_after_lunch: float,
) -> tuple[float, float]:
    """Return the departure times from `node` before and after lunch, given the two arrival times.

    The second departure may follow a lunch at `node`.
    """
    stay = problem.stay_minutes[node]
    if time_after_lunch < np.inf:
        time_after_lunch = compute_stay_start(problem, node, time_after_lunch, day) + stay
    if time_before_lunch <= day_parameters.lunch_latest:
        stay_start = compute_stay_start(problem, node, time_before_lunch, day)
        time_before_lunch = stay_start + stay
        time_after_lunch = min(time_after_lunch, compute_lunch_end(day_parameters, time_before_lunch))
        if stay > LONG_STAY_MINUTES and compute_lunch_end(day_parameters, stay_start) <= time_before_lunch:
            time_after_lunch = min(time_after_lunch, time_before_lunch)
    return time_before_lunch if time_before_lunch <= day_parameters.lunch_latest else np.inf, time_after_lunch


@jit_compile(_nrt=False)
def _compute_latest_arrival(problem: RouteProblem, day: int, node: int, latest_departure: float) -> float:
    stay = problem.stay_minutes[node]
    window_row = day * len(problem.stay_minutes) + node
    if len(problem.window_offsets) == 0:
        return latest_departure - stay
    for window in range(problem.window_offsets[window_row + 1] - 1, problem.window_offsets[window_row] - 1, -1):
        stay_start = min(latest_departure, problem.windows[window, 1]) - stay
        if stay_start >= problem.windows[window, 0]:
            return stay_start
    return -np.inf


@jit_compile(_nrt=False)
def schedule_day(
    problem: RouteProblem, day_parameters: DayParameters, day: int, route: np.ndarray, length: int, times: ScheduleTimes
) -> bool:
    """Write the schedule of `route[:length]` to row `day` of `times`.

    Return whether the route satisfies the time budget, the opening hours and the lunch window.
    """
    has_lunch = day_parameters.lunch_minutes > 0
    time_before_lunch, time_after_lunch = (0.0, compute_lunch_end(day_parameters, 0.0)) if has_lunch else (np.inf, 0.0)
    for stop in range(length):
        travel_minutes = problem.travel_minutes[route[stop - 1], route[stop]] if stop else 0.0
        time_before_lunch, time_after_lunch = compute_departures(
            problem,
            day_parameters,
            day,
            route[stop],
            time_before_lunch + travel_minutes,
            time_after_lunch + travel_minutes,
        )
        times.departure_before_lunch[day, stop] = time_before_lunch
        times.departure_after_lunch[day, stop] = time_after_lunch
    if time_after_lunch == np.inf or time_after_lunch > problem.budget_minutes + TOLERANCE_MINUTES:
        return False
    time_before_lunch = -np.inf
    time_after_lunch = min(problem.budget_minutes, 1e9)
    for stop in range(length - 1, 0, -1):
        node = route[stop]
        latest_lunch_start = min(time_after_lunch - day_parameters.lunch_minutes, day_parameters.lunch_latest)
        if has_lunch and latest_lunch_start >= day_parameters.lunch_earliest:
            time_before_lunch = max(time_before_lunch, latest_lunch_start)
        time_before_lunch = _compute_latest_arrival(problem, day, node, time_before_lunch)
        time_after_lunch = _compute_latest_arrival(problem, day, node, time_after_lunch)
        if has_lunch and problem.stay_minutes[node] > LONG_STAY_MINUTES:
            time_before_lunch = max(time_before_lunch, min(time_after_lunch, day_parameters.lunch_latest))
        times.deadline_before_lunch[day, stop] = time_before_lunch
        times.deadline_after_lunch[day, stop] = time_after_lunch
        travel_minutes = problem.travel_minutes[route[stop - 1], node]
        time_before_lunch = time_before_lunch - travel_minutes
        time_after_lunch = time_after_lunch - travel_minutes
    return True


@jit_compile(_nrt=False)
def can_insert_node(
    problem: RouteProblem,
    day_parameters: DayParameters,
    day: int,
    route: np.ndarray,
    position: int,
    node: int,
    times: ScheduleTimes,
) -> bool:
    """Return whether inserting `node` before `route[position]` keeps the schedule in `times` feasible."""
    inbound_minutes = problem.travel_minutes[route[position - 1], node]
    outbound_minutes = problem.travel_minutes[node, route[position]]
    time_before_lunch, time_after_lunch = compute_departures(
        problem,
        day_parameters,
        day,
        node,
        times.departure_before_lunch[day, position - 1] + inbound_minutes,
        times.departure_after_lunch[day, position - 1] + inbound_minutes,
    )
    return (
        time_before_lunch + outbound_minutes <= times.deadline_before_lunch[day, position]
        or time_after_lunch + outbound_minutes <= times.deadline_after_lunch[day, position] + TOLERANCE_MINUTES
    )
