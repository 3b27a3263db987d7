import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.metrics import average_precision_score, ndcg_score
from sklearn.svm import LinearSVC

from geoassets.common.k_means import find_nearest_centres, fit_k_means
from geoassets.evaluation import protocols
from geoassets.evaluation.benchmark import Benchmark, build_itinerary_table, build_recommendation_table
from geoassets.evaluation.itineraries import predict_held_out, select_query_trip_indices
from geoassets.evaluation.statistics import compute_paired_p_value, compute_standard_error
from geoassets.itineraries.methods.default import DefaultPlanner
from geoassets.itineraries.methods.default_features import compute_features
from geoassets.itineraries.methods.markov import compute_transition_matrix
from geoassets.itineraries.methods.ranking import fit_rank_svm
from geoassets.itineraries.registry import PLANNERS
from geoassets.itineraries.trips import Trips
from geoassets.recommend.registry import RECOMMENDERS
from geoassets.recommend.validation.metrics import RANKING_METRICS
from geoassets_tests.helpers import run_cli, run_query
from geoassets_tests.recommend.datasets import build_dataset, build_synthetic_tables, make_small_settings


def build_trips():
    return Trips.from_tables(build_synthetic_tables().trajectory_stops, build_synthetic_tables().pois)


def test_metrics_match_explicit_values_and_scikit_learn():
    hits, relevant_counts = np.array([[False, True, False, True, False]]), np.array([3])
    actual = {name: metric(hits, relevant_counts, 5).item() for name, metric in RANKING_METRICS.items()}
    labels, scores = [[0, 1, 0, 1, 0, 1]], [[6, 5, 4, 3, 2, 1]]
    assert actual == pytest.approx(
        {
            "ndcg": ndcg_score(labels, scores, k=5),
            "recall": 2 / 3,
            "map": (1 / 2 + 2 / 4) / 3,
            "paper_map": (0 + 1 / 2 + 1 / 3 + 2 / 4 + 2 / 5) / 5,
        }
    )
    assert RANKING_METRICS["map"](np.array(labels) > 0, relevant_counts, 10).item() == pytest.approx(
        average_precision_score(labels[0], scores[0])
    )


def test_statistics_match_scipy():
    sample_a, sample_b = np.random.default_rng(0).random((2, 40))
    assert compute_paired_p_value(sample_a - sample_b) == pytest.approx(stats.ttest_rel(sample_a, sample_b).pvalue)
    assert compute_standard_error(sample_a) == pytest.approx(stats.sem(sample_a))


def test_rank_svm_matches_pairwise_liblinear():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(12, 7, 4)), rng.poisson(0.5, (12, 7)).astype(float)
    query_index, positive_index, negative_index = np.nonzero(labels[:, :, None] > labels[:, None, :])
    pair_differences = features[query_index, positive_index] - features[query_index, negative_index]
    svm = LinearSVC(C=5, fit_intercept=False, tol=1e-8).fit(
        np.vstack([pair_differences, -pair_differences]), np.repeat([1, 0], len(pair_differences))
    )
    assert fit_rank_svm(features, labels) == pytest.approx(svm.coef_[0], abs=2e-3)


def test_protocol_splits_match_definitions():
    dataset = build_dataset()
    warm_start, future_split, cold_start, paper_split, paper_cold_split = (
        next(protocols.generate_trials(name, dataset)).split for name in protocols.PROTOCOLS[:5]
    )
    for user_index in range(dataset.shape[0]):
        poi_indices = dataset.places[dataset.users == user_index].tolist()
        split_index = -(-4 * len(poi_indices) // 5)
        assert set(warm_start.relevant[user_index].indices) == set(poi_indices[split_index:]) - set(
            poi_indices[:split_index]
        )
    assert paper_split.train.visits.height / dataset.visits.height == pytest.approx(0.8, abs=0.01)
    assert (
        paper_split.train.visits["time"].max()
        < dataset.visits.join(paper_split.train.visits, on="visit_id", how="anti")["time"].min()
    )
    assert paper_split.relevant.multiply(paper_split.train.visited).nnz, "revisits must count as relevant"
    assert future_split.train.visits.equals(paper_split.train.visits)
    assert np.array_equal(
        future_split.relevant.toarray(), paper_split.relevant.toarray() > paper_split.train.visited.toarray()
    )
    for warm_split, cold_split in ((warm_start, cold_start), (paper_split, paper_cold_split)):
        assert (cold_split.train.visitors == 0).sum() == 2
        assert (warm_split.relevant != cold_split.relevant).nnz == 0
    folds = [trial.split for trial in protocols.generate_trials("new_only", dataset, repeats=1)]
    assert (sum(split.candidate_mask for split in folds) == 1).all()
    assert not any(split.train.visitors[split.candidate_mask].any() for split in folds)


@pytest.mark.parametrize("method", ["default", "markov_path", "rank_markov_path"])
def test_held_out_trip_does_not_leak_into_prediction(method):
    trips = build_trips()
    trip_index = int(trips.lengths.argmax())
    poi_indices = trips.places.copy()
    inner_stop_slice = slice(trips.starts[trip_index] + 1, trips.starts[trip_index + 1] - 1)
    poi_indices[inner_stop_slice] = np.setdiff1d(np.arange(24), trips.route(trip_index))[
        : trips.lengths[trip_index] - 2
    ]
    original, modified = (
        predict_held_out(PLANNERS[method], variant, np.array([trip_index]))
        for variant in (trips, replace(trips, places=poi_indices))
    )
    assert original["actual"].to_list() != modified["actual"].to_list()
    assert original["predicted"].to_list() == modified["predicted"].to_list()


def test_training_trip_is_excluded_from_its_count_features():
    trips = build_trips()
    single_trip_users = np.flatnonzero(np.bincount(trips.users[trips.starts[:-1]]) == 1)
    trip_index = next(
        trip for trip in select_query_trip_indices(trips) if trips.build_query(trip).user in single_trip_users
    )
    actual = DefaultPlanner().fit(trips)._build_example(trip_index, trips.route(trip_index), 1).features[0]
    held_out_model = DefaultPlanner().fit(trips.filter_stops(trips.trips != trip_index))
    trip_query = trips.build_query(trip_index)
    expected = compute_features(
        held_out_model.counts, held_out_model.weighted_trips, *trip_query[:2], trip_query.user, -1, np.arange(24)
    )
    inner_poi_indices = trips.route(trip_index)[1:-1]
    assert actual[:, inner_poi_indices] == pytest.approx(expected[:, inner_poi_indices], abs=0.06), (
        "only the smoothing prior may differ"
    )


def test_benchmark_skips_nothing_with_complete_inputs(monkeypatch):
    monkeypatch.setattr("geoassets.recommend.validation.tuning.MAX_TUNING_TRIALS", 1)
    monkeypatch.setattr("geoassets.evaluation.benchmark.TOPIC_COUNTS", (3, 9))
    monkeypatch.setattr("geoassets.evaluation.itineraries._MAX_QUERIES", 30)
    monkeypatch.setattr("geoassets.evaluation.itineraries._MIN_SAMPLE_SIZE", 30)
    monkeypatch.setattr("geoassets.features.topics._PASSES", 1)
    benchmark = Benchmark(build_dataset(), build_trips(), make_small_settings(), seed_count=1, repeat_count=1)
    recommendation_table = build_recommendation_table(benchmark.compute_user_scores(RECOMMENDERS.values()))
    itinerary_table = build_itinerary_table(benchmark.compute_query_scores(PLANNERS.values()), benchmark.trips)
    assert recommendation_table.height == 6 * 14 * 16
    assert set(itinerary_table["method"]) == set(PLANNERS)
    assert set(benchmark.run_ablations()["without"]) == {"nothing", "tags", "distance", "season", "weather", "time"}
    assert set(benchmark.run_topic_sweep()["topics"]) == {3, 9}
    assert benchmark.skips == []
    ndcg_and_drop = {
        row[:2]: row[2:]
        for row in recommendation_table.filter(metric="ndcg", n=10)
        .select("protocol", "method", "value", "drop_from_warm")
        .rows()
    }
    assert ndcg_and_drop["cold", "wmf"][1] == pytest.approx(
        1 - ndcg_and_drop["cold", "wmf"][0] / ndcg_and_drop["warm", "wmf"][0]
    )
    assert not recommendation_table.filter(pl.col("compared_with").is_in(["default", "cnnmf"])).height


@pytest.mark.parametrize("seed", range(20))
def test_k_means_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal([4.8, 45.7], 0.02, (rng.integers(6, 400), 2))
    expected = KMeans(5, n_init=3, random_state=seed).fit(points).predict(points)
    actual = find_nearest_centres(fit_k_means(points, 5, 3, seed), points)
    assert len(set(zip(actual, expected, strict=True))) == 5


def test_multi_city_table_marks_best_and_significant_results(published, tmp_path):
    data_directory, methods = (
        shutil.copytree(published, tmp_path / "data", symlinks=True),
        ("popularity", "near_popular"),
    )
    options = [f"--method={method}" for method in methods]
    assert (
        run_cli("benchmark", *options, "--only=recommendations", "--protocol=warm", "--data", data_directory).code == 0
    )
    latex_rows = [
        [cell.strip(" \\") for cell in line.split("&")]
        for line in (data_directory / "benchmarks/cities.tex").read_text().splitlines()
    ]
    header, *rows = [line for line in latex_rows if len(line) > 1]
    assert header == ["method", "harbour", "hills", "mean of all"]
    assert [row[0] for row in rows] == ["popularity", r"near\_popular"]
    for column_index, city in enumerate(header[1:3], 1):
        sql = "SELECT avg(ndcg[3]) FROM benchmark_user_scores WHERE city = ? AND method = ? GROUP BY user_id"
        scores = np.array([run_query(data_directory, f"{sql} ORDER BY user_id", city, method) for method in methods])[
            :, :, 0
        ]
        expected, best_index = [f"{mean:.3f}" for mean in scores.mean(axis=1)], scores.mean(axis=1).argmax()
        expected[best_index] = f"textbf{{{expected[best_index]}}}"
        if stats.ttest_rel(*scores).pvalue < 0.05:
            expected[best_index] += "*"
        assert [row[column_index] for row in rows] == expected


def test_transition_rows_sum_to_one_over_observed_pois():
    trips = build_trips()
    subset = trips.filter_stops(trips.places % 5 > 0)
    assert compute_transition_matrix(subset) @ (subset.stop_counts > 0) == pytest.approx(1)
