"""A greedy insertion heuristic for routes too long to search."""

import numpy as np

from geoassets.itineraries.solver.problem import RouteProblem


def build_route_by_insertion(problem: RouteProblem) -> list[int]:
    """Return a route built by repeatedly inserting the node with the highest gain at its best position.

    Time constraints are ignored.
    """
    gains = problem.gains
    route = [problem.start, problem.end]
    incoming_gains = np.ascontiguousarray(gains.T)
    while len(route) <= problem.min_steps:
        predecessors, successors = route[:-1], route[1:]
        insertion_gains = gains[predecessors] + incoming_gains[successors] - gains[predecessors, successors][:, None]
        insertion_gains[:, route] = -np.inf
        edge_index, node = np.unravel_index(insertion_gains.argmax(), insertion_gains.shape)
        route.insert(edge_index + 1, int(node))
    return route
