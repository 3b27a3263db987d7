"""An integer program for routes with a fixed number of stops: slower than, and independent of, branch and bound."""

import numpy as np
import pulp

from geoassets.itineraries.solver.problem import MIN_FEASIBLE_GAIN, RouteProblem


def solve_integer_program(problem: RouteProblem, solver: pulp.LpSolver) -> tuple[list[int] | None, bool]:
    """Return the best route found by `solver`, or None, and whether that result is proven.

    Miller-Tucker-Zemlin order variables eliminate subtours.
    """
    node_count = len(problem.gains)
    start = problem.start
    end = problem.end
    program = pulp.LpProblem("route", pulp.LpMaximize)
    step_variables = {
        (source, target): program.add_variable(f"step_{source}_{target}", cat="Binary")
        for source, target in np.argwhere(problem.gains > MIN_FEASIBLE_GAIN).tolist()
        if source not in (target, end) and target != start
    }
    order_variables = [program.add_variable(f"order_{node}", 0, problem.max_steps) for node in range(node_count)]
    program += pulp.lpSum(problem.gains[step] * variable for step, variable in step_variables.items())
    program += pulp.lpSum(step_variables.values()) == problem.max_steps
    for node in range(node_count):
        in_degree = pulp.lpSum(step_variables.get((source, node), 0) for source in range(node_count))
        out_degree = pulp.lpSum(step_variables.get((node, target), 0) for target in range(node_count))
        program += out_degree - in_degree == (node == start) - (node == end)
        if node != start:
            program += in_degree == 1 if problem.is_required[node] else in_degree <= 1
    for (source, target), variable in step_variables.items():
        program += order_variables[source] - order_variables[target] + 1 <= (problem.max_steps + 1) * (1 - variable)
    result = program.solve(solver)
    if not result.has_solution:
        return None, result.status == pulp.LpSolveStatus.Infeasible
    successors = {
        source: target for (source, target), variable in step_variables.items() if (variable.value() or 0) > 0.5
    }
    route = [start]
    while route[-1] != end:
        route.append(successors[route[-1]])
    return route, result.status == pulp.LpSolveStatus.Optimal


def create_highs_solver(max_nodes: int) -> pulp.LpSolver:
    """Return a HiGHS solver with zero optimality gap. It stops after `max_nodes` branch-and-bound nodes.

    Unlike a timeout, that limit gives reproducible results.
    """
    return pulp.HiGHS(msg=False, gapRel=0, threads=1, mip_max_nodes=max_nodes)
