"""Each place's strongest links (co-occurrence counts) to other places: a sparse approximation of all pairs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from geoassets.common.arrays import find_top_indices, get_csr_arrays
from geoassets.common.jit import jit_compile
from geoassets.common.parallelism import get_cpu_count, map_in_threads


class PlaceLinks(NamedTuple):
    """Arrays of places × links, strongest first. A short row of `targets` is padded with -1."""

    targets: np.ndarray
    strengths: np.ndarray
    """The link's smoothed share of its row, summed over the link kinds."""
    counts: np.ndarray
    """Places × links × kinds."""
    totals: np.ndarray
    """Places × kinds: the summed counts of all links, including those that were dropped."""


def find_strongest_links(
    link_kinds: Sequence[tuple[sparse.spmatrix, sparse.spmatrix]], max_links: int, pseudocount: float, counted: int
) -> PlaceLinks:
    """Return up to `max_links` links per place. `pseudocount` is added to each row's total.

    Each of `link_kinds` is a pair of matrices to multiply: places × groups (such as users or trips), and groups ×
    places. Counts are stored only for the first `counted` link kinds.
    """
    place_groups, group_places = (
        sparse.csr_matrix(stack([kind[side] for kind in link_kinds], format="csr"), dtype=np.float32)
        for side, stack in enumerate((sparse.hstack, sparse.vstack))
    )
    kind_of_group = np.repeat(np.arange(len(link_kinds)), [kind[1].shape[0] for kind in link_kinds])
    shape = place_groups.shape[0], min(max_links, place_groups.shape[0])
    links = PlaceLinks(
        np.full(shape, -1, dtype=np.int32),
        np.zeros(shape, dtype=np.float32),
        np.zeros((*shape, counted), dtype=np.float32),
        np.zeros((shape[0], len(link_kinds)), dtype=np.float32),
    )
    csr_arrays = get_csr_arrays(place_groups), get_csr_arrays(group_places)
    thread_count = get_cpu_count()
    map_in_threads(
        lambda first_row: _fill_links(*csr_arrays, kind_of_group, float(pseudocount), links, first_row, thread_count),
        range(thread_count),
    )
    return links


@jit_compile()
def _fill_links(
    place_groups: tuple,
    group_places: tuple,
    kind_of_group: np.ndarray,
    pseudocount: float,
    links: PlaceLinks,
    first_row: int,
    stride: int,
) -> None:
    """Fill every `stride`-th row of `links` from `first_row`. The two tuples are CSR (indptr, indices, data)."""
    poi_count, kind_count = links.totals.shape
    counts = np.zeros((poi_count, kind_count), np.float32)
    targets = np.empty(poi_count, np.int32)
    last_source = np.full(poi_count, -1)
    for source in range(first_row, poi_count, stride):
        target_count = 0
        for entry in range(place_groups[0][source], place_groups[0][source + 1]):
            group = place_groups[1][entry]
            for member in range(group_places[0][group], group_places[0][group + 1]):
                target = group_places[1][member]
                if last_source[target] != source and target != source:
                    last_source[target] = source
                    targets[target_count] = target
                    counts[target] = 0
                    target_count += 1
                counts[target, kind_of_group[group]] += place_groups[2][entry] * group_places[2][member]
        strengths = np.zeros(target_count, np.float32)
        for kind in range(kind_count):
            total = 0.0
            for index in range(target_count):
                total += counts[targets[index], kind]
            links.totals[source, kind] = total
            for index in range(target_count):
                strengths[index] += counts[targets[index], kind] / (total + pseudocount)
        for slot, index in enumerate(find_top_indices(strengths, links.targets.shape[1])):
            links.targets[source, slot], links.strengths[source, slot] = targets[index], strengths[index]
            for kind in range(links.counts.shape[2]):
                links.counts[source, slot, kind] = counts[targets[index], kind]
