"""The ruin-and-recreate moves of the day search: removing stops from a plan, and inserting stops greedily."""

from typing import NamedTuple

import numpy as np

from geoassets.common.jit import jit_compile
from geoassets.itineraries.solver.problem import RouteProblem
from geoassets.itineraries.solver.schedule import (
    TOLERANCE_MINUTES,
    DayParameters,
    ScheduleTimes,
    can_insert_node,
    schedule_day,
)

_OVERHEAD_MINUTES = (1.0, 20.0, 200.0)
"""Added to a stop's duration when nodes are ranked by gain per minute. A larger value weights duration less."""
_MAX_NOISE = 0.5
_MAX_REMOVED_STOPS = 8


class Plan(NamedTuple):
    """A mutable solution of the day search, with one route per day."""

    routes: np.ndarray
    """Node indices from start to end, one row per day."""
    lengths: np.ndarray
    busy_minutes: np.ndarray
    """The minutes of travel and stays of each day."""
    is_used: np.ndarray

    @classmethod
    def create_empty(cls, problem: RouteProblem, shape: tuple[int, int]) -> "Plan":
        """Return a plan of `shape` (days, maximum stops) in which each day goes directly from start to end."""
        endpoints = [problem.start, problem.end]
        routes = np.zeros(shape, dtype=np.int64)
        routes[:, :2] = endpoints
        busy_minutes = np.full(shape[0], problem.travel_minutes[*endpoints] + problem.stay_minutes[endpoints].sum())
        return cls(routes, np.full(shape[0], 2), busy_minutes, np.isin(np.arange(len(problem.stay_minutes)), endpoints))


class NodeRanking(NamedTuple):
    """Precomputed orders in which the moves consider nodes."""

    max_gains: np.ndarray
    """The maximum gain of any step to each node."""
    orders: np.ndarray
    """For each of `_OVERHEAD_MINUTES`, the nodes in descending order of gain per minute, with required nodes first."""
    neighbours: np.ndarray
    """For each node, all nodes in ascending order of travel time."""

    @classmethod
    def from_problem(cls, problem: RouteProblem) -> "NodeRanking":
        """Return the node orders for `problem`."""
        max_gains = np.where(np.eye(len(problem.gains), dtype=np.bool_), -np.inf, problem.gains).max(axis=0)
        orders = [
            np.lexsort((-max_gains / (problem.stay_minutes + overhead_minutes), ~problem.is_required))
            for overhead_minutes in _OVERHEAD_MINUTES
        ]
        return cls(max_gains, np.array(orders), np.argsort(problem.travel_minutes, axis=1, kind="stable"))


@jit_compile(_nrt=False)
def copy_plan(source: Plan, target: Plan) -> None:
    """Overwrite `target` with the contents of `source`."""
    for day in range(len(source.lengths)):
        target.lengths[day] = source.lengths[day]
        target.busy_minutes[day] = source.busy_minutes[day]
        for stop in range(source.lengths[day]):
            target.routes[day, stop] = source.routes[day, stop]
    for node in range(len(source.is_used)):
        target.is_used[node] = source.is_used[node]


@jit_compile(_nrt=False)
def _draw_integer(exclusive_maximum: int) -> int:
    return int(np.random.random() * exclusive_maximum)


@jit_compile(_nrt=False)
def remove_random_stops(problem: RouteProblem, ranking: NodeRanking, plan: Plan) -> None:
    """Remove a random segment of a day, the stops near one node, or a few arbitrary stops from `plan`.

    Some moves also reverse a segment or swap two days.
    """
    day_count = len(plan.lengths)
    move_draw = np.random.random()
    day = _draw_integer(day_count)
    route = plan.routes[day]
    stop_count = plan.lengths[day] - 2
    first_position = 1 + _draw_integer(stop_count)
    removal_count = 1 + _draw_integer(_MAX_REMOVED_STOPS)
    if move_draw < 0.35:
        if move_draw < 0.03:  # Empty the whole day.
            first_position = 1
            removal_count = stop_count
        for stop in range(first_position, min(first_position + removal_count, stop_count + 1)):
            plan.is_used[route[stop]] = False
    elif move_draw < 0.65:
        for node in ranking.neighbours[route[first_position]]:
            removal_count -= plan.is_used[node]
            plan.is_used[node] = False
            if removal_count == 0:
                break
    else:
        for _ in range(1 + removal_count // 2):
            other_day = _draw_integer(day_count) if np.random.random() < 0.5 else day
            plan.is_used[plan.routes[other_day, 1 + _draw_integer(plan.lengths[other_day] - 2)]] = False
    plan.is_used[problem.start] = plan.is_used[problem.end] = True
    if move_draw > 0.85:
        reversal_start, reversal_end = (
            (1, stop_count)
            if move_draw > 0.95
            else (first_position, first_position + _draw_integer(stop_count + 1 - first_position))
        )
        for offset in range((reversal_end - reversal_start + 1) // 2):
            route[reversal_start + offset], route[reversal_end - offset] = (
                route[reversal_end - offset],
                route[reversal_start + offset],
            )
    elif move_draw > 0.82:
        other_day = _draw_integer(day_count)
        for stop in range(max(plan.lengths[day], plan.lengths[other_day])):
            route[stop], plan.routes[other_day, stop] = plan.routes[other_day, stop], route[stop]
        plan.lengths[day], plan.lengths[other_day] = plan.lengths[other_day], plan.lengths[day]
    for day in range(day_count):
        route = plan.routes[day]
        kept_count = 1
        busy_minutes = problem.stay_minutes[problem.start]
        for stop in range(1, plan.lengths[day]):
            if plan.is_used[route[stop]]:
                busy_minutes += (
                    problem.travel_minutes[route[kept_count - 1], route[stop]] + problem.stay_minutes[route[stop]]
                )
                route[kept_count] = route[stop]
                kept_count += 1
        plan.lengths[day] = kept_count
        plan.busy_minutes[day] = busy_minutes


@jit_compile(_nrt=False)
def insert_stops_greedily(
    problem: RouteProblem,
    day_parameters: DayParameters,
    ranking: NodeRanking,
    plan: Plan,
    times: ScheduleTimes,
    noise: np.ndarray,
) -> bool:
    """Insert the nodes with the highest noisy gain per minute until none fits; return whether `plan` is feasible.

    `times` must hold the schedule of `plan`, and is kept up to date. `noise` is a scratch array with one entry per
    node.
    """
    overhead_index = _draw_integer(len(_OVERHEAD_MINUTES))
    order = ranking.orders[overhead_index]
    overhead_minutes = _OVERHEAD_MINUTES[overhead_index]
    noise_scale = _MAX_NOISE * np.random.random()
    for node in range(len(noise)):
        noise[node] = 1 - noise_scale * np.random.random()
    # With probability 0.5, one node is inserted regardless of cost, so that a day can move to another district.
    forced_node = ranking.orders[-1, int(len(order) * np.random.random() ** 3)] if np.random.random() < 0.5 else -1
    balance_weight = np.random.random() ** 4
    required_count = sum(problem.is_required)
    while True:
        node = -1
        day = 0
        insert_position = 0
        best_gain_per_minute = 0.0
        min_busy_minutes = min(plan.busy_minutes)
        max_free_minutes = problem.budget_minutes - day_parameters.lunch_minutes - min_busy_minutes
        needs_more_stops = sum(plan.lengths) - 2 * day_parameters.day_count + 1 < problem.min_steps
        for rank in range(len(order) + 1):
            # The forced node is tried directly after the required nodes.
            candidate = forced_node if rank == required_count else order[rank - (rank > required_count)]
            if (
                candidate < 0
                or plan.is_used[candidate]
                or problem.stay_minutes[candidate] > max_free_minutes + TOLERANCE_MINUTES
            ):
                continue
            is_mandatory = rank <= required_count
            stay = problem.stay_minutes[candidate]
            if (
                not is_mandatory
                and ranking.max_gains[candidate] <= best_gain_per_minute * (stay + overhead_minutes)
                and (node >= 0 or not needs_more_stops)
            ):
                break
            for candidate_day in range(day_parameters.day_count):
                route = plan.routes[candidate_day]
                free_minutes = problem.budget_minutes - day_parameters.lunch_minutes - plan.busy_minutes[candidate_day]
                if stay > free_minutes + TOLERANCE_MINUTES or plan.lengths[candidate_day] > problem.max_steps:
                    continue
                for candidate_position in range(1, plan.lengths[candidate_day]):
                    added_minutes = (
                        _compute_insertion_delta(problem.travel_minutes, route, candidate_position, candidate) + stay
                    )
                    if added_minutes > free_minutes + TOLERANCE_MINUTES:
                        continue
                    gain = _compute_insertion_delta(problem.gains, route, candidate_position, candidate)
                    gain = 1.0 if is_mandatory else max(gain, needs_more_stops * 1e-30) * noise[candidate]
                    cost = (
                        max(added_minutes, 0)
                        + overhead_minutes
                        + balance_weight * (plan.busy_minutes[candidate_day] - min_busy_minutes)
                    )
                    if gain > best_gain_per_minute * cost and can_insert_node(
                        problem, day_parameters, candidate_day, route, candidate_position, candidate, times
                    ):
                        node = candidate
                        day = candidate_day
                        insert_position = candidate_position
                        best_gain_per_minute = gain / cost
            if is_mandatory and node >= 0:
                break
        if node < 0:
            return True
        if not problem.is_required[node]:
            forced_node = -1
        route = plan.routes[day]
        plan.busy_minutes[day] += (
            _compute_insertion_delta(problem.travel_minutes, route, insert_position, node) + problem.stay_minutes[node]
        )
        for stop in range(plan.lengths[day], insert_position, -1):
            route[stop] = route[stop - 1]
        route[insert_position] = node
        plan.is_used[node] = True
        plan.lengths[day] += 1
        if not schedule_day(problem, day_parameters, day, route, plan.lengths[day], times):
            return False


@jit_compile(_nrt=False)
def _compute_insertion_delta(step_values: np.ndarray, route: np.ndarray, insert_position: int, node: int) -> float:
    """Return the change in the sum of `step_values` if `node` is inserted before `route[insert_position]`."""
    predecessor, successor = route[insert_position - 1], route[insert_position]
    return step_values[predecessor, node] + step_values[node, successor] - step_values[predecessor, successor]
