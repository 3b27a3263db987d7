"""Lagrangian tightening of the Viterbi bound, until its best walk repeats few nodes or none.

A penalty per node, found by subgradient descent, discourages repeats and rewards required nodes. If the walk still has
a cycle, the repeated node is added to the ng-sets (see `NgMemory`) of the cycle's nodes.
"""

import numpy as np

from geoassets.common.jit import jit_compile
from geoassets.itineraries.solver.bounds import (
    NgMemory,
    StepResource,
    build_ng_memory,
    compute_viterbi_table,
    trace_best_walk,
)
from geoassets.itineraries.solver.problem import MIN_FEASIBLE_GAIN, RouteProblem

_MAX_ITERATIONS = 250
_MAX_NG_SET_SIZE = 6
_MEMORY_UPDATE_INTERVAL = 2
_MOMENTUM = 0.5


@jit_compile()
def tighten_bound(
    problem: RouteProblem, resource: StepResource, incumbent_gain: float, max_evaluations: int
) -> tuple[NgMemory, np.ndarray]:
    """Return the memory and the node penalties of the lowest upper bound found in `max_evaluations` evaluated steps."""
    node_count = len(problem.gains)
    memory = build_ng_memory(problem, np.full((node_count, _MAX_NG_SET_SIZE), -1, dtype=np.int32))
    penalties = np.zeros(node_count)
    best_penalties = np.zeros(node_count)
    direction = np.zeros(node_count)
    best_bound = np.inf
    step_size = 1.0
    stall_count = 0
    for iteration in range(_MAX_ITERATIONS):
        max_evaluations -= memory.next_states.size * (resource.capacity + 1)
        if max_evaluations < 0:
            break
        viterbi_table = compute_viterbi_table(problem, resource, memory, penalties)
        walk = trace_best_walk(problem, resource, memory, penalties, viterbi_table)
        bound = viterbi_table[resource.capacity, memory.state_offsets[problem.start]] + penalties.sum()
        if bound < best_bound - 1e-9:
            best_bound = bound
            stall_count = 0
            best_penalties = penalties.copy()
        else:
            stall_count += 1
            if stall_count % 6 == 0:
                step_size *= 0.7
        excess_visits = np.full(node_count, -1.0)
        squared_norm = 0.0
        for node in walk:
            excess_visits[node] += 1
        for node in range(node_count):
            is_slack = excess_visits[node] <= 0 and penalties[node] <= 0 and not problem.is_required[node]
            direction[node] = 0 if is_slack else excess_visits[node] + _MOMENTUM * direction[node]
            squared_norm += direction[node] ** 2
        duality_gap = bound - incumbent_gain if incumbent_gain > MIN_FEASIBLE_GAIN else 1 + 0.1 * abs(bound)
        if len(walk) == 0 or squared_norm < 1e-9 or duality_gap < 1e-9 or step_size < 0.01:
            break
        for node in range(node_count):
            penalties[node] += step_size * duality_gap / squared_norm * direction[node]
            if not problem.is_required[node]:
                penalties[node] = max(penalties[node], 0)
        if iteration % _MEMORY_UPDATE_INTERVAL == 0 and _forbid_shortest_cycle(walk, memory.ng_sets):
            memory = build_ng_memory(problem, memory.ng_sets)
    return memory, best_penalties


@jit_compile()
def _forbid_shortest_cycle(walk: np.ndarray, ng_sets: np.ndarray) -> bool:
    """Forbid the shortest cycle of `walk` whose nodes have a free slot in `ng_sets`; return whether there was one."""
    for cycle_length in range(2, len(walk)):
        for cycle_start in range(len(walk) - cycle_length):
            repeated_node = walk[cycle_start]
            inner_nodes = walk[cycle_start + 1 : cycle_start + cycle_length]
            can_forbid = repeated_node == walk[cycle_start + cycle_length]
            for node in inner_nodes:
                can_forbid = can_forbid and node != repeated_node and _find_slot(ng_sets[node], repeated_node) >= 0
            if can_forbid:
                for node in inner_nodes:
                    ng_sets[node, _find_slot(ng_sets[node], repeated_node)] = repeated_node
                return True
    return False


@jit_compile()
def _find_slot(ng_set: np.ndarray, node: int) -> int:
    """Return the index of `node` in `ng_set`, else the first free slot, else -1."""
    for slot in range(len(ng_set)):
        if ng_set[slot] == node or ng_set[slot] < 0:
            return slot
    return -1
