"""P-DBSCAN (Kisilevich, Mansmann and Keim, 2010), with adaptive density: DBSCAN for photos, counting distinct users."""

import heapq

import numpy as np
import polars as pl

from geoassets.common.jit import jit_compile
from geoassets.mining.discovery.lattice import Lattice, compute_disc_half_widths, find_disc_row_range, find_root

CELLS_PER_EPS = 20
"""The neighbourhood radius `eps_m`, in lattice cells."""


def run_p_dbscan(
    lat: np.ndarray,
    lon: np.ndarray,
    user_codes: np.ndarray,
    photo_ids: pl.Series,
    eps_m: float,
    min_users: int,
    omega: float,
) -> np.ndarray:
    """Return each photo's cluster label, or -1 for noise.

    A cluster starts at the densest unassigned photo and takes the unassigned photos within `eps_m` metres. It expands
    from each added photo whose density is at least `min_users`, and at least `omega` times the density of the photo
    from which it was reached. Denser photos expand first, and `photo_ids` break ties.
    """
    lattice = Lattice.from_positions(lat, lon, user_codes, eps_m / CELLS_PER_EPS)
    density = lattice.compute_density(CELLS_PER_EPS)
    min_photo_ids = pl.DataFrame({"cell": lattice.cell_of_photo, "id": photo_ids}).group_by("cell").min().sort("cell")
    cell_order = (
        min_photo_ids.with_columns(sparsity=-density).sort("sparsity", "id")["cell"].to_numpy().astype(np.int64)
    )
    clusters = _expand_clusters(
        lattice.keys,
        density,
        cell_order,
        np.argsort(cell_order),
        compute_disc_half_widths(CELLS_PER_EPS),
        min_users,
        float(omega),
    )
    return clusters[lattice.cell_of_photo]


@jit_compile()
def _expand_clusters(
    cell_keys: np.ndarray,
    density: np.ndarray,
    cell_order: np.ndarray,
    cell_ranks: np.ndarray,
    disc_half_widths: np.ndarray,
    min_users: int,
    omega: float,
) -> np.ndarray:
    clusters = np.full(len(cell_keys), -1, dtype=np.int32)
    next_unassigned = np.arange(len(cell_keys) + 1)  # Skips assigned cells, so that each is visited once.
    cluster_count = 0
    for seed in cell_order:
        if density[seed] < min_users:
            break
        if clusters[seed] >= 0:
            continue
        clusters[seed], next_unassigned[seed] = cluster_count, seed + 1
        queue = [cell_ranks[seed]]
        while queue:
            cell = cell_order[heapq.heappop(queue)]
            for row in range(len(disc_half_widths)):
                low, high = find_disc_row_range(cell_keys, cell, disc_half_widths, row)
                neighbour = find_root(next_unassigned, low)
                while neighbour < high:
                    clusters[neighbour], next_unassigned[neighbour] = cluster_count, neighbour + 1
                    if density[neighbour] >= max(min_users, omega * density[cell]):
                        heapq.heappush(queue, cell_ranks[neighbour])
                    neighbour = find_root(next_unassigned, neighbour)
        cluster_count += 1
    return clusters
