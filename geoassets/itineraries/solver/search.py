"""Depth-first branch and bound over routes, with bounds from the ng-route relaxation in `bounds`."""

from typing import NamedTuple

import numpy as np

from geoassets.common.jit import jit_compile
from geoassets.itineraries.solver.bounds import (
    NgMemory,
    StepResource,
    build_empty_ng_memory,
    choose_step_resource,
    compute_viterbi_table,
    get_step_cost,
)
from geoassets.itineraries.solver.local_search import compute_departure_time
from geoassets.itineraries.solver.problem import FORBIDDEN_GAIN, MIN_FEASIBLE_GAIN, RouteProblem

_TOLERANCE = 1e-9


class Incumbents(NamedTuple):
    """The best routes found so far, best first. No two have the same set of nodes."""

    routes: np.ndarray
    lengths: np.ndarray
    gains: np.ndarray


class SearchStack(NamedTuple):
    """The state of a search, which can be resumed. The arrays that describe the route have one row per depth."""

    depth: np.ndarray
    route: np.ndarray
    remaining_units: np.ndarray
    """The remaining capacity of the `StepResource` at each depth: a number of edges, or discretised minutes."""
    gain: np.ndarray
    """The total gain of the route up to each depth."""
    departure_time: np.ndarray
    """The departure from the node at each depth, in minutes."""
    child_bounds: np.ndarray
    """The upper bound of each child that is still to be explored; FORBIDDEN_GAIN for the others."""
    is_expanded: np.ndarray
    is_on_route: np.ndarray
    """Indexed by node."""
    penalties: np.ndarray
    """The Lagrangian penalty of each node."""
    nodes_by_penalty: np.ndarray
    """The optional nodes with a positive penalty, in descending order of penalty."""
    node_set_hash: np.ndarray
    """The hash of the route's node set at each depth."""
    seen_hashes: np.ndarray
    """A hash table of the partial routes expanded so far, keyed by their node set and their last node."""
    seen_states: np.ndarray
    """The gain and the departure time of the partial route in each slot of `seen_hashes`."""


@jit_compile()
def create_search_stack(
    problem: RouteProblem, resource: StepResource, penalties: np.ndarray, nodes_by_penalty: np.ndarray, slot_count: int
) -> SearchStack:
    """Return the initial search state at `problem.start`, with `slot_count` slots in its hash table."""
    node_count = len(problem.gains)
    row_count = min(problem.max_steps, resource.capacity + 1) + 2
    stack = SearchStack(
        np.zeros(1, dtype=np.int64),
        np.zeros(row_count, dtype=np.int64),
        np.zeros(row_count, dtype=np.int64),
        np.zeros(row_count),
        np.zeros(row_count),
        np.zeros((row_count, node_count)),
        np.zeros(row_count, dtype=np.bool_),
        np.zeros(node_count, dtype=np.bool_),
        penalties,
        nodes_by_penalty,
        np.zeros(row_count, dtype=np.uint64),
        np.zeros(slot_count, dtype=np.uint64),
        np.zeros((slot_count, 2)),
    )
    stack.route[0] = problem.start
    stack.remaining_units[0] = resource.capacity
    stack.is_on_route[problem.start] = True
    stack.departure_time[0] = compute_departure_time(problem, problem.start, problem.start, 0.0)
    return stack


@jit_compile()
def update_incumbents(incumbents: Incumbents, route: np.ndarray, length: int, gain: float) -> None:
    """Insert `route[:length]` into `incumbents` if its `gain` ranks among them.

    If an incumbent has the same node set, only the better of the two is kept.
    """
    insert_index = len(incumbents.gains) - 1
    for index in range(len(incumbents.gains)):
        shared_count = 0
        if incumbents.lengths[index] == length:
            for position in range(length):
                for other_position in range(length):
                    shared_count += route[position] == incumbents.routes[index, other_position]
        if shared_count == length:
            insert_index = index
    if gain <= incumbents.gains[insert_index] + _TOLERANCE:
        return
    while insert_index > 0 and gain > incumbents.gains[insert_index - 1] + _TOLERANCE:
        for position in range(incumbents.lengths[insert_index - 1]):
            incumbents.routes[insert_index, position] = incumbents.routes[insert_index - 1, position]
        incumbents.lengths[insert_index], incumbents.gains[insert_index] = (
            incumbents.lengths[insert_index - 1],
            incumbents.gains[insert_index - 1],
        )
        insert_index -= 1
    for position in range(length):
        incumbents.routes[insert_index, position] = route[position]
    incumbents.lengths[insert_index] = length
    incumbents.gains[insert_index] = gain


@jit_compile()
def advance_search(
    problem: RouteProblem,
    resource: StepResource,
    memory: NgMemory,
    viterbi_table: np.ndarray,
    stack: SearchStack,
    incumbents: Incumbents,
    max_expansions: int,
) -> bool:
    """Expand up to `max_expansions` nodes, and return whether the search is complete and `incumbents` optimal."""
    node_count = len(problem.gains)
    depth = stack.depth[0]
    while depth >= 0:
        node = stack.route[depth]
        bounds = stack.child_bounds[depth]
        if not stack.is_expanded[depth]:
            if max_expansions == 0:
                break
            max_expansions -= 1
            _expand_node(problem, resource, memory, viterbi_table, stack, depth, incumbents.gains[-1])
        child = 0
        for other_node in range(node_count):
            if bounds[other_node] > bounds[child]:
                child = other_node
        if bounds[child] <= max(incumbents.gains[-1] + _TOLERANCE, MIN_FEASIBLE_GAIN):
            stack.is_on_route[node] = False
            stack.is_expanded[depth] = False
            depth -= 1
            continue
        bounds[child] = FORBIDDEN_GAIN
        stack.route[depth + 1] = child
        stack.gain[depth + 1] = stack.gain[depth] + problem.gains[node, child]
        if child == problem.end:
            update_incumbents(incumbents, stack.route, depth + 2, stack.gain[depth + 1])
        else:
            stack.remaining_units[depth + 1] = stack.remaining_units[depth] - get_step_cost(resource, node, child)
            stack.departure_time[depth + 1] = compute_departure_time(problem, node, child, stack.departure_time[depth])
            stack.node_set_hash[depth + 1] = stack.node_set_hash[depth] ^ _hash_integer(child)
            if not _is_dominated(stack, depth + 1):
                stack.is_on_route[child] = True
                depth += 1
    stack.depth[0] = depth
    return depth < 0


@jit_compile()
def _hash_integer(number: int) -> np.uint64:
    value = np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        value = (value ^ (value >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return value ^ (value >> np.uint64(29))


@jit_compile()
def _is_dominated(stack: SearchStack, depth: int) -> bool:
    """Return whether another order of the same nodes reached `stack.route[depth]` with >= gain and <= time."""
    key = stack.node_set_hash[depth] ^ _hash_integer(stack.route[depth] + len(stack.is_on_route))
    slot = key % np.uint64(len(stack.seen_states))
    gain = stack.gain[depth]
    departure_time = stack.departure_time[depth]
    if (
        stack.seen_hashes[slot] == key
        and stack.seen_states[slot, 0] >= gain - 1e-12
        and stack.seen_states[slot, 1] <= departure_time
    ):
        return True
    stack.seen_hashes[slot] = key
    stack.seen_states[slot, 0] = gain
    stack.seen_states[slot, 1] = departure_time
    return False


@jit_compile()
def _expand_node(
    problem: RouteProblem,
    resource: StepResource,
    memory: NgMemory,
    viterbi_table: np.ndarray,
    stack: SearchStack,
    depth: int,
    incumbent_gain: float,
) -> None:
    """Store the upper bound of each child of the node at `depth` in `stack.child_bounds`."""
    node = stack.route[depth]
    remaining_steps = problem.max_steps - depth - 1
    # `viterbi_table` subtracts the penalty of each node that the rest of a route enters. Adding back the largest
    # penalties that the rest of the route could incur keeps the bound valid.
    penalties = stack.penalties
    penalty_correction = 0.0
    missing_required_count = 0
    added_penalty_count = 0
    smallest_added_penalty = 0.0
    for other_node in range(len(penalties)):
        if problem.is_required[other_node] and not stack.is_on_route[other_node] and other_node != problem.end:
            penalty_correction += penalties[other_node]
            missing_required_count += 1
    for other_node in stack.nodes_by_penalty:
        if not stack.is_on_route[other_node] and added_penalty_count < remaining_steps - missing_required_count:
            penalty_correction += penalties[other_node]
            added_penalty_count += 1
            smallest_added_penalty = (
                penalties[other_node] if added_penalty_count == remaining_steps - missing_required_count else 0.0
            )
    for child in range(len(penalties)):
        remaining_units = stack.remaining_units[depth] - get_step_cost(resource, node, child)
        gain = stack.gain[depth] + problem.gains[node, child]
        if stack.is_on_route[child] or remaining_units < 0:
            bound = FORBIDDEN_GAIN
        elif child == problem.end:
            bound = gain if missing_required_count == 0 and depth + 1 >= problem.min_steps else FORBIDDEN_GAIN
        elif missing_required_count - problem.is_required[child] >= remaining_steps:
            bound = FORBIDDEN_GAIN
        else:
            state = memory.state_offsets[child]
            for bit_index, other_node in enumerate(memory.ng_sets[child]):
                state += (other_node >= 0 and stack.is_on_route[other_node]) << bit_index
            remaining_gain = viterbi_table[remaining_units, state]
            child_correction = (
                penalties[child] if problem.is_required[child] else max(penalties[child], smallest_added_penalty)
            )
            bound = gain + remaining_gain + penalty_correction - child_correction
        if (
            len(problem.travel_minutes)
            and bound > incumbent_gain
            and not _is_time_feasible(problem, stack, depth, child, missing_required_count)
        ):
            bound = FORBIDDEN_GAIN
        stack.child_bounds[depth, child] = bound
    stack.is_expanded[depth] = True


@jit_compile()
def _is_time_feasible(
    problem: RouteProblem, stack: SearchStack, depth: int, child: int, missing_required_count: int
) -> bool:
    """Return whether the end and each missing required node are still reachable in time after `child`."""
    departure_time = compute_departure_time(problem, stack.route[depth], child, stack.departure_time[depth])
    if child == problem.end or departure_time == np.inf:
        return departure_time < np.inf
    if missing_required_count:
        for other_node in range(len(problem.gains)):
            is_missing = (
                problem.is_required[other_node]
                and not stack.is_on_route[other_node]
                and other_node != child
                and other_node != problem.end
            )
            if is_missing:
                required_departure = _compute_earliest_departure(problem, child, other_node, departure_time)
                if _compute_earliest_departure(problem, other_node, problem.end, required_departure) == np.inf:
                    return False
    min_remaining_stay = max(problem.min_steps - depth - 2, 0) * problem.min_stay_minutes
    return _compute_earliest_departure(problem, child, problem.end, departure_time + min_remaining_stay) < np.inf


@jit_compile()
def _compute_earliest_departure(problem: RouteProblem, previous: int, node: int, previous_departure: float) -> float:
    direct_excess_minutes = problem.travel_minutes[previous, node] - problem.shortest_travel_minutes[previous, node]
    return compute_departure_time(problem, previous, node, previous_departure - direct_excess_minutes)


@jit_compile()
def run_initial_search(problem: RouteProblem, route_count: int, max_expansions: int) -> tuple[Incumbents, bool]:
    """Return the `route_count` best routes found in `max_expansions`, and whether they are proven optimal.

    The search uses the Viterbi bound without penalties or ng-sets, which proves nearly every query optimal.
    """
    resource = choose_step_resource(problem)
    penalties = np.zeros(len(problem.gains))
    incumbents = Incumbents(
        np.zeros((route_count, problem.max_steps + 1), dtype=np.int64),
        np.zeros(route_count, np.int64),
        np.full(route_count, FORBIDDEN_GAIN),
    )
    memory = build_empty_ng_memory(problem)
    viterbi_table = compute_viterbi_table(problem, resource, memory, penalties)
    stack = create_search_stack(problem, resource, penalties, np.zeros(0, dtype=np.int64), 128)
    return incumbents, advance_search(problem, resource, memory, viterbi_table, stack, incumbents, max_expansions)
