"""One alternating least squares (ALS) sweep of the joint factorization, compared with the library `implicit`.

Its exact solver is timed on plain ALS.
"""

from pathlib import Path

import numpy as np
import polars as pl
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse

from benchmarks.measurement import get_peak_megabytes, measure_seconds, print_table, run_in_new_process
from geoassets.common.arrays import matrix_to_lists
from geoassets.common.parallelism import get_cpu_count
from geoassets.config.features import SimilaritySettings
from geoassets.features.similarities import compute_user_similarities
from geoassets.recommend.als import AlsObjective, compute_extra_confidence
from geoassets.recommend.graphs import build_symmetric_graph

_FACTOR_COUNT, _POI_COUNT = 64, 2000


def _measure_sweeps(visit_count: int) -> tuple[float, float, float]:
    """Return the seconds per sweep of geoassets and of implicit, and the peak megabytes of geoassets."""
    rng = np.random.default_rng(0)
    user_count = visit_count // 20
    user_indices, poi_indices = ((size * rng.random(visit_count) ** 2).astype(int) for size in (user_count, _POI_COUNT))
    visit_matrix = sparse.csr_matrix(
        (np.ones(visit_count, np.float32), (user_indices, poi_indices)), shape=(user_count, _POI_COUNT)
    )
    feature_columns = {
        name: matrix_to_lists(rng.dirichlet([0.5] * 4, user_count))
        for name in ("time", "season", "temperature", "sky", "topics")
    }
    features = pl.DataFrame({"user_id": np.arange(user_count).astype(str), **feature_columns})
    user_graph = build_symmetric_graph(compute_user_similarities(features, SimilaritySettings()), features["user_id"])
    poi_graph = sparse.random(_POI_COUNT, _POI_COUNT, 10 / _POI_COUNT, "csr", np.float32, rng)
    anchor_factors_and_weights = rng.normal(size=(_POI_COUNT, _FACTOR_COUNT)), np.ones(_POI_COUNT)
    objective = AlsObjective(
        compute_extra_confidence(visit_matrix, 2), 10, user_graph, poi_graph + poi_graph.T, *anchor_factors_and_weights
    )
    factors = objective.fit_factors(_FACTOR_COUNT, 1, 0)
    sweep_seconds, peak_megabytes = measure_seconds(lambda: objective.run_sweep(*factors), 3), get_peak_megabytes()
    model = AlternatingLeastSquares(_FACTOR_COUNT, 10, iterations=3, use_cg=False, num_threads=get_cpu_count())
    return (
        sweep_seconds,
        measure_seconds(
            lambda: model.fit(visit_matrix.sign() + compute_extra_confidence(visit_matrix, 2), show_progress=False)
        )
        / 3,
        peak_megabytes,
    )


def compare_with_implicit(_: Path) -> None:
    """Print the sweep times of both solvers at three visit counts."""
    rows = []
    for visit_count in (100_000, 1_000_000, 3_000_000):
        sweep_seconds, implicit_seconds, peak_megabytes = run_in_new_process(_measure_sweeps, visit_count)
        rows.append(
            (
                visit_count,
                visit_count // 20,
                sweep_seconds,
                implicit_seconds,
                implicit_seconds / sweep_seconds,
                peak_megabytes,
            )
        )
    print_table(
        ["visits", "users", "our sweep, s", "implicit's, s", "ratio", "our peak MB, similarities included"], rows
    )


BENCHMARK_FUNCTIONS = (compare_with_implicit,)
