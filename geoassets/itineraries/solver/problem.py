"""The route optimisation problem to which every method and request is reduced."""

from typing import NamedTuple

import numpy as np

FORBIDDEN_GAIN = -1e18
"""The gain of a forbidden step. It is finite, so that sums that include it stay comparable."""
MIN_FEASIBLE_GAIN = FORBIDDEN_GAIN / 2
"""A total gain above this threshold includes no forbidden step."""


class RouteProblem(NamedTuple):
    """The problem of finding the route from `start` to `end`, without repeated nodes, with the highest total gain.

    An unspecified end or a round trip is modelled by an extra last node. Times are minutes from the departure.
    """

    gains: np.ndarray
    """The gain of each step from row to column, including the utility of the node reached."""
    start: int
    end: int
    min_steps: int
    max_steps: int
    is_required: np.ndarray
    """A mask of the nodes that every route must visit."""
    travel_minutes: np.ndarray
    """Travel minutes from row to column; empty if the problem has no time constraints."""
    shortest_travel_minutes: np.ndarray
    """Shortest-path closure of `travel_minutes`. User-supplied travel times can violate the triangle inequality."""
    stay_minutes: np.ndarray
    min_stay_minutes: float
    """The shortest stay among the intermediate nodes."""
    budget_minutes: float
    """The time by which the last stay must end."""
    window_offsets: np.ndarray
    """Node i is open during `windows[window_offsets[i]:window_offsets[i + 1]]`; empty if all are always open.

    In a multi-day plan, the entries of each day follow those of the previous day.
    """
    windows: np.ndarray


_NO_TRAVEL = np.zeros((0, 0))
_NO_STAYS = np.zeros(0)
_NO_WINDOW_OFFSETS = np.zeros(0, dtype=np.int64)
_NO_WINDOWS = np.zeros((0, 2))


def build_route_problem(
    gains: np.ndarray,
    start: int,
    end: int,
    step_count: int | None,
    is_required: np.ndarray | None = None,
    travel_minutes: np.ndarray = _NO_TRAVEL,
    stay_minutes: np.ndarray = _NO_STAYS,
    budget_minutes: float = np.inf,
    windows: list[list[tuple[float, float]]] | None = None,
    is_exact: bool = True,
) -> RouteProblem:
    """Return a `RouteProblem` for routes of exactly `step_count` steps, or of any length if it is None.

    `windows` has the opening windows of each node, day by day. Arrays are converted to the types that the solver is
    compiled for. Shortest travel times are computed only if `is_exact`, since only the exact search needs them.
    """
    min_stay_minutes = 0.0
    if len(stay_minutes):
        min_stay_minutes = float(
            np.delete(stay_minutes, [start, end]).min(initial=budget_minutes if budget_minutes < np.inf else 0)
        )
    window_offsets = _NO_WINDOW_OFFSETS
    flat_windows = _NO_WINDOWS
    if windows:
        window_offsets = np.cumsum([0, *map(len, windows)], dtype=np.int64)
        flat_windows = np.array(
            [window for node_windows in windows for window in node_windows], dtype=np.float64
        ).reshape(-1, 2)
    return RouteProblem(
        np.ascontiguousarray(gains, dtype=np.float64),
        int(start),
        int(end),
        int(step_count or 1),
        int(step_count or len(gains) - 1),
        np.zeros(len(gains), dtype=np.bool_) if is_required is None else is_required,
        np.ascontiguousarray(travel_minutes, dtype=np.float64),
        _compute_shortest_travel(travel_minutes, end)
        if is_exact
        else np.ascontiguousarray(travel_minutes, dtype=np.float64),
        np.ascontiguousarray(stay_minutes, dtype=np.float64),
        min_stay_minutes,
        float(budget_minutes),
        window_offsets,
        flat_windows,
    )


def _compute_shortest_travel(travel_minutes: np.ndarray, end: int) -> np.ndarray:
    """Return all-pairs shortest travel times (Floyd-Warshall), over paths that do not pass through `end`."""
    shortest_minutes = np.array(travel_minutes, dtype=np.float64, order="C")
    for via in range(len(travel_minutes)):
        if via != end:
            np.minimum(shortest_minutes, shortest_minutes[:, via, None] + shortest_minutes[via], out=shortest_minutes)
    return shortest_minutes
