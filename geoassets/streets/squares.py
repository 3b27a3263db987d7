"""Build the straight lines on which a pedestrian crosses a square.

The candidates are the edges of a visibility graph. A greedy spanner keeps those that shorten a walk noticeably. The
compiled functions take positions as complex numbers in metres, and `is_side[i]` tells whether `outline[i - 1]` and
`outline[i]` are on the same ring.
"""

from itertools import pairwise

import numpy as np
import polars as pl
import shapely

from geoassets.common.geo import KM_PER_DEGREE
from geoassets.common.jit import jit_compile
from geoassets.streets.graph import encode_points

_METRES_PER_DEGREE = 1000 * KM_PER_DEGREE
_NODE_SPACING_M = 50
_MAX_OUTLINE_NODES, _MAX_GRID_SIZE = 100, 5
"""Limits per square on the nodes on its outline, and on the rows and columns of the grid of nodes in its interior."""
_MIN_INTERIOR_CLEARANCE_M = 15
_CORNER_TOLERANCE_M = 2
_COLLINEAR_TOLERANCE_M = 0.02
_MAX_STRETCH, _MIN_SAVING_M = 1.03, 3.0
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def add_outline_points(squares: np.ndarray) -> np.ndarray:
    """Return the polygons `squares` with points added to their long sides, from which crossings can start."""
    return shapely.segmentize(squares, _NODE_SPACING_M / _METRES_PER_DEGREE)


def build_crossings(squares: np.ndarray, junction_keys: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the segments (n, 2, 2) across the polygons `squares`, in degrees, and the index of each one's square.

    `junction_keys` has the `encode_points` keys at which ways meet. A node in a square's interior has a segment of
    length 0. Positions snap to that, since a crossing segment leads in only two directions.
    """
    rings, square_of_ring = shapely.get_rings(squares, return_index=True)
    points, ring_of_point = shapely.get_coordinates(rings, return_index=True)
    keys = encode_points(points)
    corners = shapely.get_coordinates(shapely.simplify(rings, _CORNER_TOLERANCE_M / _METRES_PER_DEGREE))
    is_junction, is_corner = (
        keys.is_in(other.implode()).to_numpy() for other in (junction_keys, encode_points(corners))
    )
    priorities, is_side = 4.0 * is_junction + 2.0 * is_corner, np.diff(ring_of_point, prepend=-1) == 0
    starts = np.searchsorted(square_of_ring[ring_of_point], np.arange(len(squares) + 1))
    longitude_scales = np.cos(np.radians(points[starts[:-1], 1]))
    outlines = _METRES_PER_DEGREE * (points[:, 0] * longitude_scales.repeat(np.diff(starts)) + 1j * points[:, 1])
    parts = [
        _cross_square(outlines[start:stop], is_side[start:stop], priorities[start:stop])
        for start, stop in pairwise(starts)
    ]
    square_indices = np.arange(len(squares)).repeat([len(part) for part in parts])
    ends = np.concatenate([np.empty((0, 2)), *parts]) / _METRES_PER_DEGREE
    segments = np.stack([ends.real / longitude_scales[square_indices, None], ends.imag], axis=2)
    return segments.round(7), square_indices


@jit_compile()
def _cross_square(outline: np.ndarray, is_side: np.ndarray, priorities: np.ndarray) -> np.ndarray:
    """Return the segments (n, 2) across one square. Points of `outline` with higher `priorities` become nodes first."""
    outline_indices, walk_m = _select_outline_nodes(outline, is_side, priorities)
    interior_nodes = _sample_interior(outline, is_side)
    nodes = np.concatenate((outline[outline_indices], interior_nodes))
    walk_m = _pad_distances(walk_m, len(nodes))
    segments = [(node, node) for node in interior_nodes]
    candidates = [
        (abs(nodes[first] - nodes[second]), first, second) for first in range(len(nodes)) for second in range(first)
    ]
    candidates = [pair for pair in candidates if _is_shortcut(pair[0], walk_m[pair[1], pair[2]])]
    for length_m, first, second in sorted(candidates):
        if _is_shortcut(length_m, walk_m[first, second]) and _is_visible(nodes[first], nodes[second], outline, is_side):
            segments.append((nodes[first], nodes[second]))
            _relax_distances(walk_m, first, second, length_m)
            _relax_distances(walk_m, second, first, length_m)
    return np.array(segments).reshape(-1, 2)


@jit_compile()
def _select_outline_nodes(
    outline: np.ndarray, is_side: np.ndarray, priorities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the points of `outline` that become nodes, and the distances between them along it."""
    offsets_m, scores = np.zeros(len(outline)), np.zeros(len(outline))
    ring_indices, perimeters_m = np.zeros(len(outline), np.int64), np.zeros(len(outline))
    for index in range(1, len(outline)):
        ring_indices[index] = ring_indices[index - 1] + (not is_side[index])
        if is_side[index]:
            offsets_m[index] = offsets_m[index - 1] + abs(outline[index] - outline[index - 1])
            perimeters_m[ring_indices[index]] = offsets_m[index]
            is_spaced = offsets_m[index] // _NODE_SPACING_M > offsets_m[index - 1] // _NODE_SPACING_M
            # The fraction spreads the selected points of equal priority evenly over the outline.
            scores[index] = priorities[index] + is_spaced + index * _GOLDEN_RATIO % 1
    nodes = np.argsort(-scores)[: min(_MAX_OUTLINE_NODES, (scores >= 1).sum())]
    walk_m = np.full((len(nodes), len(nodes)), np.inf)
    for row, first in enumerate(nodes):
        for column, second in enumerate(nodes):
            if ring_indices[first] == ring_indices[second]:
                arc_m = abs(offsets_m[first] - offsets_m[second])
                walk_m[row, column] = min(arc_m, perimeters_m[ring_indices[first]] - arc_m)
    return nodes, walk_m


@jit_compile()
def _sample_interior(outline: np.ndarray, is_side: np.ndarray) -> np.ndarray:
    """Return the points of a grid that lie at least `_MIN_INTERIOR_CLEARANCE_M` inside `outline`."""
    low = complex(outline.real.min(), outline.imag.min())
    size = complex(outline.real.max(), outline.imag.max()) - low
    column_count = min(int(size.real / _NODE_SPACING_M + 1) | 1, _MAX_GRID_SIZE)
    row_count = min(int(size.imag / _NODE_SPACING_M + 1) | 1, _MAX_GRID_SIZE)
    points = [
        low + complex(size.real * (column + 0.5) / column_count, size.imag * (row + 0.5) / row_count)
        for column in range(column_count)
        for row in range(row_count)
    ]
    return np.array([point for point in points if _is_inside(point, outline, is_side, _MIN_INTERIOR_CLEARANCE_M)])


@jit_compile()
def _is_inside(point: complex, outline: np.ndarray, is_side: np.ndarray, clearance_m: float) -> bool:
    """Return whether `point` is inside `outline`, and at least `clearance_m` from it."""
    is_inside = False
    for index in range(1, len(outline)):
        start, side = outline[index - 1] - point, outline[index] - outline[index - 1]
        if is_side[index] and side != 0:
            nearest = start + side * min(max(-(start / side).real, 0), 1)
            if nearest.real**2 + nearest.imag**2 < clearance_m**2:
                return False
            if (outline[index - 1].imag > point.imag) != (outline[index].imag > point.imag):
                is_inside ^= start.real > side.real * start.imag / side.imag
    return is_inside


@jit_compile()
def _is_visible(start: complex, end: complex, outline: np.ndarray, is_side: np.ndarray) -> bool:
    """Return whether the segment from `start` to `end` is inside `outline`, and touches it only at its ends."""
    length_m = abs(end - start)
    if length_m < _COLLINEAR_TOLERANCE_M:
        return True
    # After this rotation, the segment lies on the real axis from 0 to `length_m`.
    rotation, previous = length_m / (end - start), 0j
    for index in range(len(outline)):
        point = (outline[index] - start) * rotation
        intercept_m = -1.0
        if abs(point.imag) < _COLLINEAR_TOLERANCE_M:
            intercept_m = point.real
        elif is_side[index] and point.imag * previous.imag < 0:
            intercept_m = point.real - point.imag * (point - previous).real / (point - previous).imag
        if _COLLINEAR_TOLERANCE_M < intercept_m < length_m - _COLLINEAR_TOLERANCE_M:
            return False
        previous = point
    return _is_inside((start + end) / 2, outline, is_side, 0)


@jit_compile()
def _is_shortcut(length_m: float, walk_m: float) -> bool:
    return walk_m > _MAX_STRETCH * length_m + _MIN_SAVING_M


@jit_compile()
def _pad_distances(walk_m: np.ndarray, node_count: int) -> np.ndarray:
    """Return the distance matrix `walk_m`, extended to `node_count` nodes with nodes that have no edge."""
    padded_m = np.full((node_count, node_count), np.inf)
    for row in range(node_count):
        padded_m[row, row] = 0
    for (row, column), metres in np.ndenumerate(walk_m):
        padded_m[row, column] = metres
    return padded_m


@jit_compile()
def _relax_distances(walk_m: np.ndarray, tail: int, head: int, length_m: float) -> None:
    """Update the distance matrix `walk_m` for a new arc of `length_m` from `tail` to `head`."""
    for source in range(len(walk_m)):
        via_m = walk_m[source, tail] + length_m
        if via_m < walk_m[source, head]:
            for target in range(len(walk_m)):
                walk_m[source, target] = min(walk_m[source, target], via_m + walk_m[head, target])
