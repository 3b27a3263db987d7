"""Local search, which quickly finds an incumbent (a best known route) for branch and bound."""

import numpy as np

from geoassets.common.jit import jit_compile
from geoassets.itineraries.solver.problem import FORBIDDEN_GAIN, MIN_FEASIBLE_GAIN, RouteProblem

_TOLERANCE = 1e-9


@jit_compile()
def compute_stay_start(problem: RouteProblem, node: int, arrival: float, day: int = 0) -> float:
    """Return the first time from `arrival` at which the whole stay fits the opening hours of `node`, or infinity."""
    if len(problem.window_offsets) == 0:
        return arrival
    row = day * len(problem.stay_minutes) + node
    for window in range(problem.window_offsets[row], problem.window_offsets[row + 1]):
        stay_start = max(arrival, problem.windows[window, 0])
        if (
            stay_start + problem.stay_minutes[node] <= problem.windows[window, 1]
            and stay_start < problem.windows[window, 1]
        ):
            return stay_start
    return np.inf


@jit_compile()
def compute_departure_time(problem: RouteProblem, previous: int, node: int, previous_departure: float) -> float:
    """Return the time at which the stay at `node` ends; infinity if it violates the budget or the opening hours."""
    if len(problem.travel_minutes) == 0:
        return 0.0
    departure = (
        compute_stay_start(problem, node, previous_departure + problem.travel_minutes[previous, node])
        + problem.stay_minutes[node]
    )
    return departure if departure <= problem.budget_minutes + _TOLERANCE else np.inf


@jit_compile()
def _compute_objective(problem: RouteProblem, route: np.ndarray, length: int, constraint_bonus: float) -> float:
    """Return the route's gain plus bonuses for required nodes and for steps up to `problem.min_steps`."""
    departure = compute_departure_time(problem, route[0], route[0], 0.0)
    gain = constraint_bonus * min(length - 1, problem.min_steps)
    for stop in range(1, length):
        departure = compute_departure_time(problem, route[stop - 1], route[stop], departure)
        gain += problem.gains[route[stop - 1], route[stop]] + 2 * constraint_bonus * problem.is_required[route[stop]]
    return gain if departure < np.inf else FORBIDDEN_GAIN


@jit_compile()
def _apply_move(
    route: np.ndarray, length: int, removed_position: int, node: int, insert_position: int, out: np.ndarray
) -> int:
    """Copy `route` to `out` without `removed_position` and with `node` before `insert_position`; return its length.

    `removed_position` and `node` may each be -1 for none.
    """
    new_length = 0
    for stop in range(length):
        if stop == insert_position and node >= 0:
            out[new_length] = node
            new_length += 1
        if stop != removed_position:
            out[new_length] = route[stop]
            new_length += 1
    return new_length


@jit_compile()
def run_local_search(problem: RouteProblem, initial_route: np.ndarray, max_rounds: int) -> tuple[np.ndarray, float]:
    """Improve `initial_route` by inserting, removing, exchanging and moving stops and by reversing segments.

    Each of at most `max_rounds` applies the best move. Return the route and its gain, which is FORBIDDEN_GAIN unless
    the route satisfies every constraint.
    """
    node_count = len(problem.gains)
    gains = problem.gains
    route = np.empty(node_count + 1, np.int64)
    trial_route = np.empty(node_count + 1, np.int64)
    best_route = np.empty(node_count + 1, np.int64)
    length = len(initial_route)
    constraint_bonus = 1e5
    for stop in range(length):
        route[stop] = initial_route[stop]
    objective = _compute_objective(problem, route, length, constraint_bonus)
    for _ in range(max_rounds):
        is_used = np.zeros(node_count, dtype=np.bool_)
        for stop in range(length):
            is_used[route[stop]] = True
        best_length = 0
        # removed_position == 0 removes no stop. node == -1 inserts no node; node == -2 reverses a segment.
        for removed_position in range(length - 1):
            for node in range(-2, node_count):
                if node >= 0 and is_used[node] and (removed_position == 0 or node != route[removed_position]):
                    continue
                if (removed_position == 0 and (node < 0 or length > problem.max_steps)) or (
                    removed_position and length <= 2
                ):
                    continue
                insert_positions = range(1, length)
                if node >= 0 and not is_used[node] and removed_position and len(problem.window_offsets) == 0:
                    # An exchange tries only the position with the highest insertion gain, which may be the vacated one.
                    best_insertion_gain = FORBIDDEN_GAIN
                    insert_position = removed_position
                    for position in range(1, length):
                        predecessor, successor = route[position - 1], route[position + (position == removed_position)]
                        insertion_gain = (
                            gains[predecessor, node] + gains[node, successor] - gains[predecessor, successor]
                        )
                        if position != removed_position + 1 and insertion_gain > best_insertion_gain:
                            best_insertion_gain = insertion_gain
                            insert_position = position
                    insert_positions = range(insert_position, insert_position + 1)
                if node == -1:
                    insert_positions = range(1, 2)
                for insert_position in insert_positions:
                    new_length = _apply_move(
                        route,
                        length,
                        removed_position if removed_position and node != -2 else -1,
                        node,
                        insert_position,
                        trial_route,
                    )
                    if node == -2:
                        for stop in range(insert_position, removed_position + 1):
                            trial_route[stop] = route[insert_position + removed_position - stop]
                    trial_objective = _compute_objective(problem, trial_route, new_length, constraint_bonus)
                    if trial_objective > objective + 1e-7:
                        objective = trial_objective
                        best_length = new_length
                        best_route, trial_route = trial_route, best_route
        if best_length == 0:
            break
        route, best_route, length = best_route, route, best_length
    missing_count = problem.is_required.sum()
    for stop in range(length):
        missing_count -= problem.is_required[route[stop]]
    is_valid = objective > MIN_FEASIBLE_GAIN and missing_count == 0 and length > problem.min_steps
    return route[:length].copy(), _compute_objective(problem, route, length, 0.0) if is_valid else FORBIDDEN_GAIN
