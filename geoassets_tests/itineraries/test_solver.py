from itertools import pairwise, permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geoassets.itineraries.solver import solve as solver
from geoassets.itineraries.solver.integer_program import create_highs_solver, solve_integer_program
from geoassets.itineraries.solver.problem import FORBIDDEN_GAIN, build_route_problem
from geoassets.itineraries.solver.solve import SearchBudget, find_most_likely_walk, solve_route_problem


def compute_gain(problem, route):
    return sum(problem.gains[edge] for edge in pairwise(route))


def is_time_feasible(problem, windows, route):
    elapsed_time = 0
    for previous_node, node in pairwise([route[0], *route]):
        elapsed_time, stay_time = elapsed_time + problem.travel_minutes[previous_node, node], problem.stay_minutes[node]
        start_times = [
            max(elapsed_time, opens)
            for opens, closes in windows[node]
            if max(elapsed_time, opens) + stay_time <= closes
        ]
        if not start_times:
            return False
        elapsed_time = min(start_times) + stay_time
    return elapsed_time <= problem.budget_minutes


@settings(max_examples=400)
@given(st.integers(0, 10**6), *[st.booleans()] * 5, st.integers(1, 4))
def test_solver_matches_brute_force_under_all_constraints(
    seed, has_fixed_length, has_time_budget, has_time_windows, has_required_nodes, limit_initial_nodes, route_count
):
    rng, node_count = np.random.default_rng(seed), 7
    gains = np.where(
        rng.random((node_count, node_count)) < 0.1,
        FORBIDDEN_GAIN,
        rng.normal(0.3, 1, (node_count, node_count)).round(1 + seed % 3),
    )
    is_required = (rng.random(node_count) < 0.25 * has_required_nodes) & (np.arange(node_count) > 1)
    edge_count, time_arguments = int(rng.integers(1, node_count)) if has_fixed_length else None, ()
    windows = [
        np.sort(rng.uniform(0, 200, 4)).reshape(2, 2).tolist() if has_time_windows and node % 2 else [(0, np.inf)]
        for node in range(node_count)
    ]
    if has_time_budget:
        points = rng.uniform(0, 25, (node_count, 2))
        travel_times = np.linalg.norm(points[:, None] - points, axis=2)
        if seed % 3 == 0:  # Non-metric and asymmetric, as user-supplied travel times can be.
            travel_times *= rng.choice([0.1, 1, 6], (node_count, node_count))
        time_arguments = (
            travel_times,
            rng.uniform(seed % 2 * 10, 20, node_count),
            rng.uniform(40, 200),
            windows if has_time_windows else None,
        )
        if seed % 5 < 2:  # Unconstrained end node: zero travel and stay time.
            travel_times[:, 1] = time_arguments[1][1] = 0
    problem = build_route_problem(gains, 0, 1, edge_count, is_required, *time_arguments)
    best_gain_by_node_set = {}
    for inner_nodes in (
        order
        for length in ([edge_count - 1] if has_fixed_length else range(6))
        for order in permutations(range(2, node_count), length)
    ):
        route = [0, *inner_nodes, 1]
        if (
            is_required[route].sum() == is_required.sum()
            and compute_gain(problem, route) > FORBIDDEN_GAIN / 2
            and (not has_time_budget or is_time_feasible(problem, windows, route))
        ):
            best_gain_by_node_set[frozenset(route)] = max(
                best_gain_by_node_set.get(frozenset(route), -np.inf), compute_gain(problem, route)
            )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solver, "_MAX_INITIAL_EXPANSIONS", 1 if limit_initial_nodes else 300)
        solution = solve_route_problem(problem, route_count, SearchBudget(max_evaluations=3_000_000))
    assert solution.is_proven
    assert solution.gains == pytest.approx(sorted(best_gain_by_node_set.values(), reverse=True)[:route_count])
    for route, gain in zip(solution.routes, solution.gains, strict=True):
        assert best_gain_by_node_set[frozenset(route)] == pytest.approx(gain) == compute_gain(problem, route)
        assert not has_time_budget or is_time_feasible(problem, windows, route)


@pytest.mark.parametrize("seed", range(6))
def test_solver_matches_integer_program_on_longer_routes(seed):
    rng = np.random.default_rng(seed)
    points = rng.random((18, 2))
    problem = build_route_problem(
        rng.random(18) - 3 * np.linalg.norm(points[:, None] - points, axis=2), 0, 1, 8, np.arange(18) == 5
    )
    optimal_route, is_proven = solve_integer_program(problem, create_highs_solver(10_000))
    assert is_proven
    for search_budget in (
        SearchBudget(),
        SearchBudget(max_evaluations=100),
        SearchBudget(max_evaluations=10_000),
        SearchBudget(100, use_integer_program=True),
    ):
        solution = solve_route_problem(problem, 1, search_budget)
        [actual_route], [gain] = solution.routes, solution.gains
        assert (actual_route[0], actual_route[-1], len(set(actual_route)), len(actual_route), 5 in actual_route) == (
            0,
            1,
            9,
            9,
            True,
        )
        assert gain == pytest.approx(compute_gain(problem, actual_route))
        assert solution.is_proven or (search_budget.max_evaluations <= 10_000 and not search_budget.use_integer_program)
        assert gain == pytest.approx(compute_gain(problem, optimal_route)) or (
            gain < compute_gain(problem, optimal_route) and not solution.is_proven
        )


def test_exhausted_search_budget_returns_route_not_proven_optimal():
    points = np.random.default_rng(0).random((300, 2))
    problem = build_route_problem(-np.linalg.norm(points[:, None] - points, axis=2), 0, 1, 45)
    for search_budget in (
        SearchBudget(max_evaluations=10_000),
        SearchBudget(max_evaluations=1 << 50, timeout_seconds=0.05),
    ):
        solution = solve_route_problem(problem, 1, search_budget)
        assert not solution.is_proven
        assert len(set(solution.routes[0])) == 46


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_most_likely_walk_matches_brute_force(seed, edge_count):
    problem = build_route_problem(np.random.default_rng(seed).normal(size=(5, 5)), 0, 1, edge_count)
    walks = [
        [0, *inner_nodes, 1]
        for inner_nodes in product((2, 3, 4), repeat=edge_count - 1)
        if all(a != b for a, b in pairwise(inner_nodes))
    ]
    assert compute_gain(problem, find_most_likely_walk(problem)) == pytest.approx(
        max(compute_gain(problem, walk) for walk in walks)
    )
