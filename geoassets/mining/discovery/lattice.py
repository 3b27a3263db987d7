"""Snap photos to a square lattice, on which computing density is linear rather than quadratic in the photo count."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyproj

from geoassets.common.geo import EARTH_RADIUS_KM, compute_median_position
from geoassets.common.jit import jit_compile

ROW_STRIDE = 1 << 32
"""A cell's key is `row * ROW_STRIDE + column`."""
_ORIGIN_OFFSET = 1 << 30
_PHOTO_BATCH_SIZE = 1_000_000


@dataclass(frozen=True)
class Lattice:
    """The occupied cells of a square lattice, and the users in each."""

    keys: np.ndarray
    """The keys of the occupied cells, sorted."""
    cell_of_photo: np.ndarray
    """Each photo's index in `keys`."""
    user_starts: np.ndarray
    users: np.ndarray
    """The distinct users of cell i are `users[user_starts[i]:user_starts[i + 1]]`."""

    @classmethod
    def from_positions(cls, lat: np.ndarray, lon: np.ndarray, user_codes: np.ndarray, cell_size_m: float) -> "Lattice":
        """Return the lattice with cells of side `cell_size_m` metres for photos at `lat` and `lon`."""
        snapped = pl.DataFrame({"key": snap_to_cells(lat, lon, cell_size_m), "user": user_codes})
        order = snapped.select(pl.arg_sort_by("key", "user")).to_series().to_numpy()
        sorted_keys, sorted_users = snapped["key"].to_numpy()[order], user_codes[order]
        is_new_cell = np.diff(sorted_keys, prepend=-1) != 0
        is_new_user = is_new_cell | (np.diff(sorted_users, prepend=-1) != 0)
        cell_of_photo = np.empty(len(sorted_keys), dtype=np.int32)
        cell_of_photo[order] = np.cumsum(is_new_cell, dtype=np.int32) - 1
        starts = np.append(np.flatnonzero(is_new_cell[is_new_user]), is_new_user.sum())
        return cls(sorted_keys[is_new_cell], cell_of_photo, starts, sorted_users[is_new_user].astype(np.int32))

    def compute_density(self, radius: int) -> np.ndarray:
        """Return for each cell the number of distinct users within `radius` cells."""
        return _count_distinct_users(
            self.keys, self.user_starts, self.users, compute_disc_half_widths(radius), int(self.users.max()) + 1
        )

    def count_user_cell_pairs(self, radius: int, cells: np.ndarray) -> np.ndarray:
        """Return for each of `cells` the number of distinct pairs of user and cell within `radius` cells."""
        return _sum_over_discs(self.keys, self.user_starts, compute_disc_half_widths(radius), cells)


def compute_disc_half_widths(radius: int) -> np.ndarray:
    """Return the half-width in cells of each row of a disc of `radius` cells."""
    return np.floor(np.sqrt(radius**2 - np.arange(-radius, radius + 1) ** 2)).astype(np.int64)


def snap_to_cells(lat: np.ndarray, lon: np.ndarray, cell_size_m: float) -> np.ndarray:
    """Return each position's cell key, on a lattice with a spacing of `cell_size_m` metres.

    The projection is stereographic, which preserves circles and is accurate to 0.2% over 500 km. Its origin is rounded
    to whole degrees, so that the lattice does not move as photos are added.
    """
    keys = np.empty(len(lat), dtype=np.int64)
    origin_lat, origin_lon = np.round(compute_median_position(lat, lon) or (0, 0))
    projection = pyproj.Proj(proj="stere", lat_0=origin_lat, lon_0=origin_lon, R=1000 * EARTH_RADIUS_KM)
    for start in range(0, len(lat), _PHOTO_BATCH_SIZE):
        batch = slice(start, start + _PHOTO_BATCH_SIZE)
        column, row = (
            np.clip(np.rint(metres / cell_size_m), 1000 - _ORIGIN_OFFSET, _ORIGIN_OFFSET - 1000).astype(np.int64)
            + _ORIGIN_OFFSET
            for metres in projection(lon[batch], lat[batch])
        )
        keys[batch] = row * ROW_STRIDE + column
    return keys


@jit_compile()
def _count_distinct_users(
    keys: np.ndarray, user_starts: np.ndarray, users: np.ndarray, half_widths: np.ndarray, user_count: int
) -> np.ndarray:
    """Return the number of distinct users in the disc around each cell.

    Cells are visited in key order, so each row of the disc is a sliding window whose ends only move forward.
    """
    radius = len(half_widths) // 2
    window_starts = np.zeros(len(half_widths), dtype=np.int64)
    window_ends = np.zeros(len(half_widths), dtype=np.int64)
    cell_counts_by_user = np.zeros(user_count, dtype=np.int32)
    density = np.empty(len(keys), dtype=np.int32)
    distinct_count = 0
    for cell in range(len(keys)):
        for row in range(len(half_widths)):
            centre_key = keys[cell] + (row - radius) * ROW_STRIDE
            low, high = window_starts[row], window_ends[row]
            while low < len(keys) and keys[low] < centre_key - half_widths[row]:
                low += 1
            for entry in range(user_starts[window_starts[row]], user_starts[min(low, high)]):
                cell_counts_by_user[users[entry]] -= 1
                distinct_count -= cell_counts_by_user[users[entry]] == 0
            first_added = high = max(low, high)
            while high < len(keys) and keys[high] <= centre_key + half_widths[row]:
                high += 1
            for entry in range(user_starts[first_added], user_starts[high]):
                distinct_count += cell_counts_by_user[users[entry]] == 0
                cell_counts_by_user[users[entry]] += 1
            window_starts[row], window_ends[row] = low, high
        density[cell] = distinct_count
    return density


@jit_compile()
def _sum_over_discs(
    keys: np.ndarray, prefix_sums: np.ndarray, half_widths: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    sums = np.zeros(len(cells), dtype=np.int32)
    for index, cell in enumerate(cells):
        for row in range(len(half_widths)):
            low, high = find_disc_row_range(keys, cell, half_widths, row)
            sums[index] += prefix_sums[high] - prefix_sums[low]
    return sums


@jit_compile()
def find_disc_row_range(keys: np.ndarray, cell: int, half_widths: np.ndarray, row: int) -> tuple[int, int]:
    """Return the half-open range of cell indices in row `row` of the disc around `cell`."""
    centre_key = keys[cell] + (row - len(half_widths) // 2) * ROW_STRIDE
    low = high = np.searchsorted(keys, centre_key - half_widths[row])
    while high < len(keys) and keys[high] <= centre_key + half_widths[row]:
        high += 1
    return low, high


@jit_compile()
def find_root(parents: np.ndarray, item: int) -> int:
    """Return the root of `item` in the disjoint-set forest `parents`, halving its path in place."""
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item
