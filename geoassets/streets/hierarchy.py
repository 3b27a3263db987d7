"""Shortest-path queries in a contraction hierarchy (Dibbelt, Strasser and Wagner, 2016).

Nodes are numbered by rank. Each has arcs to higher-ranked nodes, the first of which is its parent in the elimination
tree. The shortest path between two nodes goes upward from both to a common ancestor, so a search visits a few hundred
nodes and needs no priority queue.
"""

from typing import NamedTuple

import numpy as np

from geoassets.common.jit import jit_compile


class Hierarchy(NamedTuple):
    """A contraction hierarchy in compressed sparse row form."""

    ranks: np.ndarray
    """The rank of each node of the network."""
    depths: np.ndarray
    """Each node's depth in the elimination tree."""
    arc_starts: np.ndarray
    heads: np.ndarray
    """The arcs of node i lead to `heads[arc_starts[i]:arc_starts[i + 1]]`, in ascending order."""
    arc_weights: np.ndarray
    """Per arc, the cost to minimise, then the metres on foot and the ferry minutes, which are only summed."""
    vias: np.ndarray
    """Per arc, the lower-ranked node that the shortcut bypasses; for an edge of the network, `-1 - edge_index`."""


class Labels(NamedTuple):
    """Per point and depth: the ancestor, the weights of the best upward path to it, and the previous depth."""

    nodes: np.ndarray
    weights: np.ndarray
    predecessors: np.ndarray


@jit_compile()
def search_upward(hierarchy: Hierarchy, endpoints: np.ndarray, endpoint_weights: np.ndarray) -> Labels:
    """Return the labels of an upward search from each of n points that lie on edges.

    `endpoints` (n, 2) has the nodes of each point's edge, and `endpoint_weights` (n, 2, 3) the weights to reach them.
    """
    depths, arc_starts, heads, arc_weights = (
        hierarchy.depths,
        hierarchy.arc_starts,
        hierarchy.heads,
        hierarchy.arc_weights,
    )
    shape = (len(endpoints), depths[hierarchy.ranks[endpoints.ravel()]].max() + 1)
    labels = Labels(
        np.full(shape, -1, np.int32), np.full((shape[0], 3, shape[1]), np.inf), np.full(shape, -1, np.int32)
    )
    for point in range(len(endpoints)):
        weights = labels.weights[point]
        endpoint_ranks = hierarchy.ranks[endpoints[point]]
        for endpoint_index in range(2):
            if endpoint_weights[point, endpoint_index, 0] < weights[0, depths[endpoint_ranks[endpoint_index]]]:
                weights[:, depths[endpoint_ranks[endpoint_index]]] = endpoint_weights[point, endpoint_index]
        node = endpoint_ranks.min()  # Of two adjacent nodes, the higher-ranked is an ancestor of the other.
        for depth in range(depths[node], -1, -1):
            labels.nodes[point, depth] = node
            for arc in range(arc_starts[node], arc_starts[node + 1]):
                head_depth = depths[heads[arc]]
                if weights[0, depth] + arc_weights[arc, 0] < weights[0, head_depth]:
                    labels.predecessors[point, head_depth] = depth
                    for metric in range(3):
                        weights[metric, head_depth] = weights[metric, depth] + arc_weights[arc, metric]
            node = heads[arc_starts[node]] if depth else -1
    return labels


@jit_compile(inline="always")
def find_meeting_depth(labels: Labels, source: int, target: int) -> int:
    """Return the depth of the highest node on the shortest path between two points, or -1 if there is no path."""
    nodes, weights = labels.nodes, labels.weights
    # The common ancestors are a prefix of both points' nodes, so its length is found by bisection.
    common_count, upper_bound = 0, nodes.shape[1]
    while common_count < upper_bound:
        depth = (common_count + upper_bound) // 2
        if nodes[source, depth] == nodes[target, depth] >= 0:
            common_count = depth + 1
        else:
            upper_bound = depth
    best_cost, best_depth = np.inf, -1
    for depth in range(common_count):
        cost = weights[source, 0, depth] + weights[target, 0, depth]
        if cost < best_cost:
            best_cost, best_depth = cost, depth
    return best_depth


@jit_compile()
def compute_all_pairs_weights(labels: Labels) -> np.ndarray:
    """Return the weights (3, n, n) of the shortest paths between all points; infinite where there is no path."""
    point_count = len(labels.nodes)
    path_weights = np.full((3, point_count, point_count), np.inf)
    for source in range(point_count):
        for target in range(source + 1):
            depth = find_meeting_depth(labels, source, target)
            if depth >= 0:
                for metric in range(3):
                    path_weight = labels.weights[source, metric, depth] + labels.weights[target, metric, depth]
                    path_weights[metric, source, target] = path_weights[metric, target, source] = path_weight
    return path_weights


@jit_compile()
def add_snap_distances(path_weights: np.ndarray, planar_positions: np.ndarray, snap_distances_m: np.ndarray) -> None:
    """Add each position's distance from its street to the metres on foot in `path_weights` (3, n, n).

    The network is inconclusive, and the weights become NaN, for a pair of `planar_positions` (n, 2), in metres, that
    are hardly farther from each other than from their streets.
    """
    for source in range(len(snap_distances_m)):
        for target in range(len(snap_distances_m)):
            snap_sum_m = snap_distances_m[source] + snap_distances_m[target]
            east_m = planar_positions[source, 0] - planar_positions[target, 0]
            north_m = planar_positions[source, 1] - planar_positions[target, 1]
            path_weights[1, source, target] += snap_sum_m
            if east_m**2 + north_m**2 <= (1.5 * snap_sum_m) ** 2:
                path_weights[1, source, target] = path_weights[2, source, target] = np.nan


@jit_compile()
def list_path_points(point_starts: np.ndarray, edges: np.ndarray, edge_ranks: np.ndarray, node: int) -> np.ndarray:
    """Return the indices of the points along `edges`, from `node`. `edge_ranks` (n, 2) has their tails and heads."""
    indices = []
    for position, edge in enumerate(edges):
        start, end = point_starts[edge], point_starts[edge + 1]
        is_forward = edge_ranks[position, 0] == node
        for offset in range(end - start):
            indices.append(start + offset if is_forward else end - 1 - offset)
        node = edge_ranks[position, 1 if is_forward else 0]
    return np.array(indices, dtype=np.int64)


@jit_compile()
def unpack_path(hierarchy: Hierarchy, nodes: np.ndarray) -> np.ndarray:
    """Return the indices of the network's edges along the path `nodes`, expanding its shortcuts."""
    edges = []
    current_node = nodes[0]
    stack = list(nodes[:0:-1])
    while stack:
        low, high = min(current_node, stack[-1]), max(current_node, stack[-1])
        start, end = hierarchy.arc_starts[low], hierarchy.arc_starts[low + 1]
        via = hierarchy.vias[start + np.searchsorted(hierarchy.heads[start:end], high)]
        if via >= 0:
            stack.append(via)
        else:
            edges.append(-1 - via)
            current_node = stack.pop()
    return np.array(edges, dtype=np.int64)
