"""Build a contraction hierarchy by eliminating nodes in turn and joining their neighbours with shortcuts."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from geoassets.common.jit import jit_compile
from geoassets.streets.hierarchy import Hierarchy


def build_hierarchy(endpoints: np.ndarray, weights: np.ndarray) -> Hierarchy:
    """Return the hierarchy of the undirected edges with `endpoints` (n, 2) and `weights` (n, 3).

    The three metrics in `weights` are the cost to minimise, the metres on foot and the ferry minutes.
    """
    node_count = int(endpoints.max()) + 1
    adjacency = sparse.csc_array((np.ones(len(endpoints)), endpoints.T.astype(np.int32)), (node_count, node_count))
    adjacency = adjacency + adjacency.T
    # A fill-reducing ordering of the matrix also gives the graph few shortcuts. The factorisation itself is unused.
    matrix = (sparse.diags_array(10 * adjacency.sum(axis=0) + 1) + adjacency).tocsc()
    ranks = spilu(matrix, 1, 1, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).perm_c
    lower_ranks, higher_ranks = np.sort(ranks[endpoints], axis=1).T
    upward_adjacency = sparse.csr_array(
        (lower_ranks < higher_ranks, (lower_ranks, higher_ranks)), (node_count, node_count)
    )
    upward_adjacency.eliminate_zeros()
    arc_starts, heads, depths = _build_arcs(
        upward_adjacency.indptr.astype(np.int64), upward_adjacency.indices.astype(np.int32)
    )
    arc_weights, via_nodes = _compute_arc_weights(arc_starts, heads, lower_ranks.copy(), higher_ranks.copy(), weights)
    return Hierarchy(ranks.astype(np.int32), depths, arc_starts, heads, arc_weights, via_nodes)


@jit_compile()
def _build_arcs(edge_starts: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the arc offsets, arc heads and tree depths.

    A node has arcs to its higher-ranked neighbours and to the heads of its children's arcs.
    """
    node_count = len(edge_starts) - 1
    arc_starts, heads = np.zeros(node_count + 1, np.int64), np.empty(4 * node_count + len(neighbours), np.int32)
    first_child, next_sibling, last_tail_by_head = (
        np.full(node_count, -1),
        np.full(node_count, -1),
        np.full(node_count, -1),
    )
    for node in range(node_count):
        if arc_starts[node] + node_count > len(heads):
            heads = np.concatenate((heads, heads))
        end = arc_starts[node]
        last_tail_by_head[node] = node
        child, candidate_heads = first_child[node], neighbours[edge_starts[node] : edge_starts[node + 1]]
        while True:
            for head in candidate_heads:
                if last_tail_by_head[head] != node:
                    last_tail_by_head[head] = node
                    heads[end] = head
                    end += 1
            if child < 0:
                break
            child, candidate_heads = next_sibling[child], heads[arc_starts[child] : arc_starts[child + 1]]
        heads[arc_starts[node] : end].sort()
        arc_starts[node + 1] = end
        if end > arc_starts[node]:
            parent = heads[arc_starts[node]]
            next_sibling[node], first_child[parent] = first_child[parent], node
    depths = np.zeros(node_count, np.int32)
    for node in range(node_count - 1, -1, -1):
        if arc_starts[node + 1] > arc_starts[node]:
            depths[node] = depths[heads[arc_starts[node]]] + 1
    return arc_starts, heads[: arc_starts[node_count]].copy(), depths


@jit_compile()
def _compute_arc_weights(
    arc_starts: np.ndarray,
    heads: np.ndarray,
    lower_ranks: np.ndarray,
    higher_ranks: np.ndarray,
    edge_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each arc's weights and via node, from its cheapest edge or its cheapest path through a lower node."""
    weights, via_nodes = np.full((len(heads), 3), np.inf, np.float32), np.zeros(len(heads), np.int32)
    for edge in np.flatnonzero(lower_ranks < higher_ranks):
        arc = arc_starts[lower_ranks[edge]] + np.searchsorted(
            heads[arc_starts[lower_ranks[edge]] : arc_starts[lower_ranks[edge] + 1]], higher_ranks[edge]
        )
        if edge_weights[edge, 0] < weights[arc, 0]:
            weights[arc], via_nodes[arc] = edge_weights[edge], -1 - edge
    for node in range(len(arc_starts) - 1):
        for first_arc in range(arc_starts[node], arc_starts[node + 1]):
            arc = arc_starts[heads[first_arc]]
            for second_arc in range(first_arc + 1, arc_starts[node + 1]):
                while heads[arc] != heads[second_arc]:
                    arc += 1
                if weights[first_arc, 0] + weights[second_arc, 0] < weights[arc, 0]:
                    via_nodes[arc] = node
                    for metric in range(3):
                        weights[arc, metric] = weights[first_arc, metric] + weights[second_arc, metric]
    return weights, via_nodes
