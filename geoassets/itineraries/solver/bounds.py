"""Upper bounds on the gain of the rest of a route, from a Viterbi table.

The table ranges over walks, which may repeat nodes. Each step consumes units of one resource: one unit if the number of
stops is fixed, otherwise its duration rounded down to whole units.
"""

from typing import NamedTuple

import numpy as np

from geoassets.common.jit import jit_compile
from geoassets.itineraries.solver.problem import FORBIDDEN_GAIN, MIN_FEASIBLE_GAIN, RouteProblem

_TIME_UNIT_COUNT_RANGE = (100, 500)
"""The minimum and maximum number of units into which a time budget is discretised."""


class StepResource(NamedTuple):
    """The discrete resource that the steps of a walk consume, of which `capacity` units are available."""

    step_costs: np.ndarray
    """Units per step from row to column; empty if each step costs one."""
    capacity: int
    must_use_capacity: bool
    """Whether a walk must use exactly `capacity` units."""


@jit_compile()
def choose_step_resource(problem: RouteProblem) -> StepResource:
    """Return discretised time as the resource, or else the number of steps.

    Time requires a free step count, a finite budget and at most `_TIME_UNIT_COUNT_RANGE[1]` units.
    """
    node_count = len(problem.gains)
    unit_costs = np.zeros((0, 0), dtype=np.int64)
    if problem.min_steps == problem.max_steps or problem.budget_minutes == np.inf:
        return StepResource(unit_costs, problem.max_steps, problem.min_steps == problem.max_steps)
    min_step_minutes = np.inf
    for node in range(node_count):
        for target in range(node_count):
            if target != node and target != problem.end and problem.gains[node, target] > MIN_FEASIBLE_GAIN:
                min_step_minutes = min(
                    min_step_minutes, problem.travel_minutes[node, target] + problem.stay_minutes[target]
                )
    available_minutes = max(problem.budget_minutes - problem.stay_minutes[problem.start], 1e-9)
    unit_minutes = min(min_step_minutes, available_minutes / _TIME_UNIT_COUNT_RANGE[0])
    if unit_minutes * _TIME_UNIT_COUNT_RANGE[1] < available_minutes:
        return StepResource(
            unit_costs, int(min(problem.max_steps, 1 + available_minutes / max(min_step_minutes, 1e-9))), False
        )
    step_costs = np.empty((node_count, node_count), dtype=np.int64)
    for node in range(node_count):
        for target in range(node_count):
            step_costs[node, target] = max(
                target != problem.end,
                int((problem.travel_minutes[node, target] + problem.stay_minutes[target]) / unit_minutes),
            )
    return StepResource(step_costs, int(available_minutes / unit_minutes + 1e-6), False)


@jit_compile(inline="always")
def get_step_cost(resource: StepResource, node: int, target: int) -> int:
    """Return the resource units of the step from `node` to `target`."""
    return resource.step_costs[node, target] if len(resource.step_costs) else 1


class NgMemory(NamedTuple):
    """The state space of the ng-route relaxation (Baldacci, Mingozzi and Roberti, 2011).

    Each node has an ng-set: a few other nodes whose visits are tracked. A state is a node with one bit per member of
    its ng-set, and a walk cannot step to a node whose bit is set.
    """

    ng_sets: np.ndarray
    """The ng-set of each node, one row per node, padded with -1."""
    state_offsets: np.ndarray
    """The index of each node's first state."""
    next_states: np.ndarray
    """The next state for each state and next node; -1 if the step is forbidden."""


@jit_compile()
def build_ng_memory(problem: RouteProblem, ng_sets: np.ndarray) -> NgMemory:
    """Return the state space for `ng_sets`, which has shape (nodes, slots) and is padded with -1."""
    node_count, slot_count = ng_sets.shape
    state_offsets = np.zeros(node_count + 1, dtype=np.int32)
    bit_masks = np.zeros((node_count, node_count), dtype=np.int32)
    for node in range(node_count):
        ng_set_size = 0
        while ng_set_size < slot_count and ng_sets[node, ng_set_size] >= 0:
            bit_masks[node, ng_sets[node, ng_set_size]] = 1 << ng_set_size
            ng_set_size += 1
        state_offsets[node + 1] = state_offsets[node] + (1 << ng_set_size)
    next_states = np.empty((state_offsets[node_count], node_count), dtype=np.int32)
    for node in range(node_count):
        for mask in range(state_offsets[node + 1] - state_offsets[node]):
            for target in range(node_count):
                next_mask = bit_masks[target, node]
                if mask:
                    for slot in range(slot_count):
                        if mask >> slot & 1:
                            next_mask |= bit_masks[target, ng_sets[node, slot]]
                is_forbidden = (
                    target == node or target == problem.start or node == problem.end or mask & bit_masks[node, target]
                )
                next_states[state_offsets[node] + mask, target] = (
                    -1 if is_forbidden else state_offsets[target] + next_mask
                )
    return NgMemory(ng_sets, state_offsets, next_states)


@jit_compile()
def build_empty_ng_memory(problem: RouteProblem) -> NgMemory:
    """Return the state space in which every ng-set is empty, so each node has one state."""
    return build_ng_memory(problem, np.zeros((len(problem.gains), 0), dtype=np.int32))


@jit_compile(fastmath=True)
def compute_viterbi_table(
    problem: RouteProblem, resource: StepResource, memory: NgMemory, penalties: np.ndarray
) -> np.ndarray:
    """Return the maximum gain of a walk to the end, indexed by remaining resource units and state.

    Entering a node subtracts its entry of `penalties`.
    """
    node_count = len(problem.gains)
    # The extra last column is the one that the state -1 of a forbidden step indexes.
    viterbi_table = np.full((resource.capacity + 1, len(memory.next_states) + 1), FORBIDDEN_GAIN)
    for units in range(resource.capacity + 1):
        # Fill in the end first, since the step to it may cost zero units.
        viterbi_table[units, memory.state_offsets[problem.end]] = (
            0 if units == 0 or not resource.must_use_capacity else FORBIDDEN_GAIN
        )
        for node in range(node_count):
            if node == problem.end:
                continue
            for state in range(memory.state_offsets[node], memory.state_offsets[node + 1]):
                best_gain = FORBIDDEN_GAIN
                for target in range(node_count):
                    remaining_units = units - get_step_cost(resource, node, target)
                    if remaining_units >= 0:
                        remaining_gain = viterbi_table[remaining_units, memory.next_states[state, target]]
                        best_gain = max(best_gain, problem.gains[node, target] - penalties[target] + remaining_gain)
                viterbi_table[units, state] = best_gain
    return viterbi_table


@jit_compile()
def trace_best_walk(
    problem: RouteProblem, resource: StepResource, memory: NgMemory, penalties: np.ndarray, viterbi_table: np.ndarray
) -> np.ndarray:
    """Return the walk that attains the bound in the Viterbi `viterbi_table`; empty if there is none."""
    walk = np.empty(resource.capacity + 2, dtype=np.int64)
    walk[0] = problem.start
    length = 1
    units = resource.capacity
    state = memory.state_offsets[problem.start]
    while walk[length - 1] != problem.end:
        node = walk[length - 1]
        best_gain = MIN_FEASIBLE_GAIN
        for target in range(len(problem.gains)):
            remaining_units = units - get_step_cost(resource, node, target)
            if remaining_units >= 0:
                walk_gain = (
                    problem.gains[node, target]
                    - penalties[target]
                    + viterbi_table[remaining_units, memory.next_states[state, target]]
                )
                if walk_gain > best_gain:
                    best_gain = walk_gain
                    walk[length] = target
        if best_gain == MIN_FEASIBLE_GAIN:
            return walk[:0]
        units = units - get_step_cost(resource, node, walk[length])
        state = memory.next_states[state, walk[length]]
        length += 1
    return walk[:length]
