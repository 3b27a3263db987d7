"""Route walks between positions on a city's pedestrian network."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import shapely
from shapely.ops import substring

from geoassets.common.geo import compute_distance_km, compute_metres_per_degree
from geoassets.streets.hierarchy import (
    Hierarchy,
    Labels,
    add_snap_distances,
    compute_all_pairs_weights,
    find_meeting_depth,
    list_path_points,
    search_upward,
    unpack_path,
)

PUBLIC_ACCESS, PRIVATE_ACCESS = 1, 2
"""Access classes of the edges on which a walk can start. Positions never snap to bridges, tunnels or ferries."""
ESTIMATED_EDGE = -1
"""The class of the edges that substitute for the streets beyond the edge of the extract."""
COST_PER_FERRY_MINUTE = 4000 / 60
"""Cost is in metres, so a ferry is chosen where it is faster than walking at 4 km/h."""
_MAX_SNAP_DISTANCE_M = 200
"""A position farther than this from every street is outside the map's coverage."""
_PRIVATE_SNAP_PENALTY_M = 30
"""A position snaps to a private edge only if that is this much nearer than every public edge."""


class Walk(NamedTuple):
    """A shortest path on the pedestrian network."""

    metres_on_foot: float
    ferry_minutes: float
    points: np.ndarray
    """Longitude and latitude, of shape (n, 2)."""
    is_estimate: bool = False
    """Whether the path leaves the extract, so that a part of it is not on any mapped street."""


class _SnappedPoints(NamedTuple):
    """Positions projected onto their nearest edges. `rows` indexes the positions that have an edge in range."""

    rows: np.ndarray
    edges: np.ndarray
    fractions: np.ndarray
    """The relative position along the edge, from 0 to 1."""
    metres: np.ndarray
    """The distance from the position to the edge."""


class Router:
    """Shortest-path queries between positions, which are rows of longitude and latitude in degrees."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._hierarchy = Hierarchy(*(arrays[name] for name in Hierarchy._fields))
        self._endpoints = arrays["ends"]
        self._weights = arrays["weights"].astype(np.float64)
        self._metres_per_degree = compute_metres_per_degree(arrays["points"][:, 1].mean() / 1e7)
        self._points = arrays["points"] / 1e7 * self._metres_per_degree
        self._point_starts = arrays["point_starts"]
        self._lines = shapely.from_ragged_array(shapely.GeometryType.LINESTRING, self._points, (self._point_starts,))
        self._trees = [
            shapely.STRtree(np.where(arrays["entry"] == access, self._lines, None))
            for access in (PUBLIC_ACCESS, PRIVATE_ACCESS)
        ]
        self._is_estimated_edge = arrays["entry"] == ESTIMATED_EDGE
        self.has_ferries = bool(self._weights[:, 2].any())

    def compute_walk_matrices(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrices (n, n) of metres on foot and of ferry minutes between `positions` (n, 2).

        Entries are infinite where the positions' streets are not connected, and NaN where the map is inconclusive: a
        position is beyond `_MAX_SNAP_DISTANCE_M`, or two are about as close to each other as to their streets.
        """
        snapped = self._snap_positions(positions)
        if not len(snapped.rows):
            matrices = np.full((2, len(positions), len(positions)), np.nan)
        else:
            matrices = self._compute_walk_weights(positions, snapped, self._search_upward(snapped))
        if 0 < len(snapped.rows) < len(positions):
            snapped_matrices, matrices = matrices, np.full((2, len(positions), len(positions)), np.nan)
            matrices[:, snapped.rows[:, None], snapped.rows] = snapped_matrices
        return matrices[0], matrices[1]

    def find_walk(self, endpoints: np.ndarray) -> Walk | None:
        """Return the walk between `endpoints` (2, 2), or None where the map is inconclusive.

        If their streets are not connected, `metres_on_foot` is infinite.
        """
        snapped = self._snap_positions(endpoints)
        if len(snapped.rows) < 2:
            return None
        labels = self._search_upward(snapped)
        start_edge, end_edge = snapped.edges
        fractions = snapped.fractions
        walk_m, ferry_minutes = self._compute_walk_weights(endpoints, snapped, labels)[:, 0, 1].tolist()
        if not np.isfinite(walk_m):
            return Walk(walk_m, 0, endpoints) if walk_m == np.inf else None
        depth = find_meeting_depth(labels, 0, 1)
        path_edges = np.empty(0, np.int64)
        if (
            start_edge == end_edge
            and abs(fractions[0] - fractions[1]) * self._weights[start_edge, 0] <= labels.weights[:, 0, depth].sum()
        ):
            segments = [self._slice_edge(start_edge, *fractions)]
        else:
            start_nodes, end_nodes = (_trace_predecessors(labels, point, depth) for point in (0, 1))
            nodes = np.array(start_nodes[::-1] + end_nodes[1:], dtype=np.int32)
            path_edges = unpack_path(self._hierarchy, nodes)
            edge_ranks = self._hierarchy.ranks[self._endpoints[path_edges]]
            segments = [
                self._slice_edge(start_edge, fractions[0], self._find_endpoint(start_edge, nodes[0], fractions[0])),
                self._points[list_path_points(self._point_starts, path_edges, edge_ranks, nodes[0])],
                self._slice_edge(end_edge, self._find_endpoint(end_edge, nodes[-1], fractions[1]), fractions[1]),
            ]
        points = np.concatenate(
            [endpoints[:1], (np.concatenate(segments) / self._metres_per_degree).round(7), endpoints[1:]]
        )
        points = points[np.append(True, np.diff(points, axis=0).any(axis=1))]
        return Walk(walk_m, ferry_minutes, points, bool(self._is_estimated_edge[path_edges].any()))

    def _snap_positions(self, positions: np.ndarray) -> _SnappedPoints:
        points = shapely.points(positions * self._metres_per_degree)
        points[np.isnan(positions).any(axis=1)] = None
        edges, nearest_m = np.full(len(points), -1), np.full(len(points), np.inf)
        for tree, penalty_m in zip(self._trees, (0, _PRIVATE_SNAP_PENALTY_M), strict=True):
            (rows, candidate_edges), distances_m = tree.query_nearest(
                points, _MAX_SNAP_DISTANCE_M, return_distance=True, all_matches=False
            )
            is_nearer = distances_m + penalty_m < nearest_m[rows]
            edges[rows[is_nearer]], nearest_m[rows[is_nearer]] = candidate_edges[is_nearer], distances_m[is_nearer]
        rows = np.flatnonzero(edges >= 0)
        lines = self._lines[edges[rows]]
        fractions = np.nan_to_num(shapely.line_locate_point(lines, points[rows], normalized=True))
        projections = (
            shapely.get_coordinates(shapely.line_interpolate_point(lines, fractions, normalized=True))
            / self._metres_per_degree
        )
        return _SnappedPoints(
            rows, edges[rows], fractions, 1000 * compute_distance_km(*positions[rows, ::-1].T, *projections[:, ::-1].T)
        )

    def _search_upward(self, snapped: _SnappedPoints) -> Labels:
        endpoint_fractions = np.stack([snapped.fractions, 1 - snapped.fractions], axis=1)
        return search_upward(
            self._hierarchy,
            self._endpoints[snapped.edges],
            endpoint_fractions[:, :, None] * self._weights[snapped.edges, None],
        )

    def _compute_walk_weights(self, positions: np.ndarray, snapped: _SnappedPoints, labels: Labels) -> np.ndarray:
        path_weights = compute_all_pairs_weights(labels)
        sources, targets = np.nonzero(snapped.edges[:, None] == snapped.edges)
        same_edge_weights = (
            np.abs(snapped.fractions[sources] - snapped.fractions[targets]) * self._weights[snapped.edges[sources]].T
        )
        path_weights[:, sources, targets] = np.where(
            same_edge_weights[0] <= path_weights[0, sources, targets],
            same_edge_weights,
            path_weights[:, sources, targets],
        )
        add_snap_distances(path_weights, positions[snapped.rows] * self._metres_per_degree, snapped.metres)
        return path_weights[1:]

    def _find_endpoint(self, edge: int, node: int, fraction: float) -> int:
        """Return which endpoint of `edge` is `node`: 0 or 1. For a loop, return the one nearer to `fraction`."""
        tail, head = self._hierarchy.ranks[self._endpoints[edge]]
        return round(fraction) if tail == head else int(head == node)

    def _slice_edge(self, edge: int, start: float, end: float) -> np.ndarray:
        return shapely.get_coordinates(substring(self._lines[edge], start, end, normalized=True))


def _trace_predecessors(labels: Labels, point: int, depth: int) -> list[int]:
    """Return the nodes of the best upward path from `point` to `depth`, highest first."""
    nodes = []
    while depth >= 0:
        nodes.append(labels.nodes[point, depth])
        depth = labels.predecessors[point, depth]
    return nodes
