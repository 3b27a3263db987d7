"""The solver's entry point: branch and bound, then a tightened bound, then an integer program."""

import time
from typing import NamedTuple

import numpy as np

from geoassets.itineraries.solver.bounds import (
    build_empty_ng_memory,
    choose_step_resource,
    compute_viterbi_table,
    trace_best_walk,
)
from geoassets.itineraries.solver.local_search import run_local_search
from geoassets.itineraries.solver.multipliers import tighten_bound
from geoassets.itineraries.solver.problem import MIN_FEASIBLE_GAIN, RouteProblem
from geoassets.itineraries.solver.search import (
    Incumbents,
    advance_search,
    create_search_stack,
    run_initial_search,
    update_incumbents,
)

_MAX_INITIAL_EXPANSIONS = 300
"""The maximum number of node expansions in the initial search."""
_EVALUATIONS_PER_SLICE = 1_500_000
"""The number of step evaluations between two checks of the deadline."""
_LOCAL_STEPS_PER_EVALUATION = 10
"""Local search steps are cheaper, so this many count as one step evaluation."""
_MAX_HASH_SLOTS = 1 << 20
_MAX_INTEGER_PROGRAM_NODES = 2000
"""The limit on the integer program's branch-and-bound nodes."""
_MAX_SMALL_PROBLEM_NODES = 120
DEFAULT_MAX_EVALUATIONS = 200_000_000
"""The default limit on step evaluations, which take under a second.

Without a timeout, only a problem with at most `_MAX_SMALL_PROBLEM_NODES` nodes and no time constraints may exceed it:
on other problems, more evaluations do not prove optimality.
"""


class SearchBudget(NamedTuple):
    """Limits on the search. Only `timeout_seconds` makes the result depend on the machine."""

    max_evaluations: int = 3_000_000_000
    """The maximum number of evaluated steps (transitions from one node to another)."""
    use_integer_program: bool = False
    timeout_seconds: float | None = None


_DEFAULT_BUDGET = SearchBudget()


class Solution(NamedTuple):
    """Routes as node indices, best first, and the total gain of each."""

    routes: list[list[int]]
    gains: list[float]
    is_proven: bool
    """Whether `routes` are proven optimal or, if there are none, the problem is proven infeasible."""


def solve_route_problem(
    problem: RouteProblem, route_count: int = 1, search_budget: SearchBudget = _DEFAULT_BUDGET
) -> Solution:
    """Return up to `route_count` best routes with distinct node sets, within `search_budget`."""
    deadline = time.monotonic() + search_budget.timeout_seconds if search_budget.timeout_seconds is not None else np.inf
    incumbents, is_proven = run_initial_search(problem, route_count, _MAX_INITIAL_EXPANSIONS)
    is_small = len(problem.gains) <= _MAX_SMALL_PROBLEM_NODES and not len(problem.travel_minutes)
    if not is_proven:
        max_evaluations = (
            search_budget.max_evaluations
            if is_small or search_budget.timeout_seconds is not None
            else min(search_budget.max_evaluations, DEFAULT_MAX_EVALUATIONS)
        )
        is_proven = _search_with_tightened_bound(problem, incumbents, max_evaluations, deadline)
    fits_integer_program = is_small and route_count == 1 and problem.min_steps == problem.max_steps
    if not is_proven and search_budget.use_integer_program and fits_integer_program:
        from geoassets.itineraries.solver.integer_program import create_highs_solver, solve_integer_program

        route, is_proven = solve_integer_program(problem, create_highs_solver(_MAX_INTEGER_PROGRAM_NODES))
        if route:
            update_incumbents(incumbents, np.array(route), len(route), problem.gains[route[:-1], route[1:]].sum())
    filled_slots = [index for index, length in enumerate(incumbents.lengths.tolist()) if length]
    routes = [incumbents.routes[index, : incumbents.lengths[index]].tolist() for index in filled_slots]
    return Solution(routes, incumbents.gains.tolist()[: len(filled_slots)], is_proven)


def find_most_likely_walk(problem: RouteProblem) -> list[int]:
    """Return the best walk, which may repeat intermediate nodes; empty if there is none."""
    arguments = problem, choose_step_resource(problem), build_empty_ng_memory(problem), np.zeros(len(problem.gains))
    return trace_best_walk(*arguments, compute_viterbi_table(*arguments)).tolist()


def _search_with_tightened_bound(
    problem: RouteProblem, incumbents: Incumbents, max_evaluations: int, deadline: float
) -> bool:
    """Update `incumbents` by searching under a Lagrangian bound, and return whether the search completed."""
    node_count = len(problem.gains)
    resource = choose_step_resource(problem)
    _improve_incumbent(problem, incumbents, max_evaluations, deadline)
    tightening_evaluations = max_evaluations // 2
    if deadline < np.inf:  # Time one Viterbi table to estimate the evaluations in a third of the time left.
        started_at = time.monotonic()
        empty_memory = build_empty_ng_memory(problem)
        evaluations_per_second = (
            compute_viterbi_table(problem, resource, empty_memory, np.zeros(node_count)).size
            * node_count
            / (time.monotonic() - started_at + 1e-6)
        )
        tightening_evaluations = int(evaluations_per_second * (deadline - time.monotonic()) / 3)
        if tightening_evaluations <= 0:
            return False
    memory, penalties = tighten_bound(problem, resource, incumbents.gains[0], tightening_evaluations)
    nodes_by_penalty = np.array(
        [node for node in np.argsort(-penalties) if penalties[node] > 0 and not problem.is_required[node]], np.int64
    )
    viterbi_table = compute_viterbi_table(problem, resource, memory, penalties)
    stack = create_search_stack(
        problem, resource, penalties, nodes_by_penalty, min(_MAX_HASH_SLOTS, 1 + max_evaluations // 100)
    )
    slice_evaluations = min(_EVALUATIONS_PER_SLICE, max_evaluations // 2)
    for _ in range(max_evaluations // 2 // slice_evaluations):
        if advance_search(
            problem, resource, memory, viterbi_table, stack, incumbents, 1 + slice_evaluations // (4 * node_count)
        ):
            return True
        if time.monotonic() >= deadline:
            return False
    _improve_incumbent(problem, incumbents, max_evaluations, deadline)
    return False


def _improve_incumbent(problem: RouteProblem, incumbents: Incumbents, max_evaluations: int, deadline: float) -> None:
    """Improve the best incumbent by local search, checking `max_evaluations` and `deadline` before each move."""
    route = (
        incumbents.routes[0, : incumbents.lengths[0]].copy()
        if incumbents.lengths[0]
        else np.array([problem.start, problem.end])
    )
    for _ in range(4 * min(problem.max_steps, 50)):
        max_evaluations -= len(route) ** 2 * len(problem.gains) // _LOCAL_STEPS_PER_EVALUATION
        if time.monotonic() >= deadline or max_evaluations < 0:
            break
        previous_route = route
        route, gain = run_local_search(problem, previous_route, 1)
        if gain > MIN_FEASIBLE_GAIN:
            update_incumbents(incumbents, route, len(route), gain)
        if np.array_equal(route, previous_route):
            break
