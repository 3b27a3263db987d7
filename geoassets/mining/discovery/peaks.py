"""The default discovery method: a place is a mode of the user density, bounded by the surrounding minima."""

import numpy as np

from geoassets.common.encoding import hash_integer_rows
from geoassets.common.geo import EARTH_RADIUS_KM
from geoassets.common.jit import jit_compile
from geoassets.common.parallelism import map_in_threads
from geoassets.mining.discovery.lattice import (
    ROW_STRIDE,
    Lattice,
    compute_disc_half_widths,
    find_disc_row_range,
    find_root,
)

_CELLS_PER_EPS = 6
"""The neighbourhood radius `eps_m`, in lattice cells."""
_MIN_SADDLE_RATIO = 0.75
"""A lower peak stays separate if the saddle to a higher one is below this fraction of its height."""
_MIN_DENSITY_RATIO = 0.12
"""A place excludes cells whose density is below this fraction of its peak's."""
_MAX_RADIUS_IN_EPS = 5
"""A place excludes cells farther from its peak than this multiple of `eps_m`."""
_CROWDED_DENSITY_THRESHOLD = 200


def choose_min_users(user_count: int) -> int:
    """Return the default `min_users` for a city of `user_count` users: 3 for 60, 8 for 1,000 and 56 for 50,000."""
    return min(max(3, round(user_count**0.5 / 4)), (user_count + 1) // 2)


def cluster_by_density_peaks(
    lat: np.ndarray, lon: np.ndarray, user_codes: np.ndarray, eps_m: float, min_users: int
) -> np.ndarray:
    """Return each photo's cluster label, or -1 for noise.

    Density is the number of distinct users within `eps_m` metres, and must reach `min_users` at a cluster's peak.
    """
    lattice = Lattice.from_positions(lat, lon, user_codes, eps_m / _CELLS_PER_EPS)
    density, inner_density = map_in_threads(lattice.compute_density, (_CELLS_PER_EPS, _CELLS_PER_EPS // 2))
    # A uniform kernel alone would put the peak between two adjacent sights.
    height = density + 2 * inner_density
    # In crowded areas a wide disc contains nearly every user; only a narrow disc separates a sight from its square.
    crowded_cells = np.flatnonzero(density > _CROWDED_DENSITY_THRESHOLD)
    crowding_weights = np.minimum(density[crowded_cells] / _CROWDED_DENSITY_THRESHOLD - 1, 3)
    height[crowded_cells] += np.rint(
        crowding_weights * lattice.count_user_cell_pairs(_CELLS_PER_EPS // 2, crowded_cells)
    ).astype(np.int32)
    cell_order = np.argsort(-height, kind="stable")
    cell_order = cell_order[density[cell_order] >= _MIN_DENSITY_RATIO * min_users]
    peaks = _assign_peaks(
        lattice.keys, height, density >= min_users, cell_order, compute_disc_half_widths(_CELLS_PER_EPS)
    )
    rows, columns = np.divmod(lattice.keys, ROW_STRIDE)
    is_near = np.hypot(rows - rows[peaks], columns - columns[peaks]) <= _MAX_RADIUS_IN_EPS * _CELLS_PER_EPS
    is_member = (
        (peaks >= 0) & is_near & (density[peaks] >= min_users) & (density >= _MIN_DENSITY_RATIO * density[peaks])
    )
    return np.where(is_member, peaks, -1).astype(np.int32)[lattice.cell_of_photo]


def jitter_rounded_coordinates(
    lat: np.ndarray, lon: np.ndarray, user_hashes: np.ndarray, eps_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `lat` and `lon`, jittered within the rounding interval if most are rounded to three decimals.

    Rounded coordinates form stripes, each a false ridge of density. `user_hashes` seeds the jitter of each photo.
    """
    return _jitter_axis(lat, lon, user_hashes, eps_m), _jitter_axis(lon, lat, user_hashes, eps_m)


def _jitter_axis(degrees: np.ndarray, other_degrees: np.ndarray, user_hashes: np.ndarray, eps_m: float) -> np.ndarray:
    rounding_degrees = 0.001
    is_rounded = np.abs(degrees / rounding_degrees - np.rint(degrees / rounding_degrees)) < 1e-4
    if is_rounded.mean() < 0.8 or np.radians(rounding_degrees) * EARTH_RADIUS_KM * 1000 < eps_m:
        return degrees
    # A user's photos at one coordinate get the same offset, in every run.
    seeds = hash_integer_rows(
        user_hashes,
        np.rint(degrees / rounding_degrees).astype(np.int64),
        np.rint(other_degrees / rounding_degrees).astype(np.int64),
    )
    return degrees + is_rounded * rounding_degrees * (seeds / 2.0**64 - 0.5)


@jit_compile()
def _assign_peaks(
    cell_keys: np.ndarray,
    height: np.ndarray,
    is_dense: np.ndarray,
    cell_order: np.ndarray,
    disc_half_widths: np.ndarray,
) -> np.ndarray:
    """Return each cell's peak, by persistence-based clustering (Chazal et al., 2013).

    In descending order of height, a cell joins its neighbour of steepest ascent. Where two clusters meet, the lower is
    merged into the higher unless the saddle is below `_MIN_SADDLE_RATIO` or the peaks are over `_MAX_RADIUS_IN_EPS`
    apart.
    """
    parents = np.full(len(cell_keys), -1, dtype=np.int64)
    neighbours = np.empty((len(disc_half_widths) + 1) ** 2, dtype=np.int64)
    radius = len(disc_half_widths) // 2
    for cell in cell_order:
        neighbour_count, steepest_neighbour, max_slope = 0, cell, -1.0
        for row in range(len(disc_half_widths)):
            low, high = find_disc_row_range(cell_keys, cell, disc_half_widths, row)
            for neighbour in range(low, high):
                if parents[neighbour] >= 0:
                    neighbours[neighbour_count] = neighbour
                    neighbour_count += 1
                    column_offset = cell_keys[neighbour] - cell_keys[cell] - (row - radius) * ROW_STRIDE
                    slope = (height[neighbour] - height[cell]) / np.sqrt(column_offset**2 + (row - radius) ** 2)
                    if slope > max_slope:
                        steepest_neighbour, max_slope = neighbour, slope
        parents[cell] = steepest_neighbour
        for neighbour in neighbours[:neighbour_count]:
            higher_peak, lower_peak = find_root(parents, cell), find_root(parents, neighbour)
            if higher_peak == lower_peak:
                continue
            if (height[lower_peak], -lower_peak) > (height[higher_peak], -higher_peak):
                higher_peak, lower_peak = lower_peak, higher_peak
            is_noise = (
                height[lower_peak] - height[cell] < np.sqrt(3.0 * height[lower_peak])
                and height[cell] > height[lower_peak] / 2
            )
            row_distance, column_distance = (
                cell_keys[higher_peak] // ROW_STRIDE - cell_keys[lower_peak] // ROW_STRIDE,
                cell_keys[higher_peak] % ROW_STRIDE - cell_keys[lower_peak] % ROW_STRIDE,
            )
            is_near = row_distance**2 + column_distance**2 <= (_MAX_RADIUS_IN_EPS * radius) ** 2
            if not is_dense[lower_peak] or (
                is_near and (is_noise or height[cell] >= _MIN_SADDLE_RATIO * height[lower_peak])
            ):
                parents[lower_peak] = higher_peak
    for cell in cell_order:
        parents[cell] = find_root(parents, cell)
    return parents
