"""Compare the sparse components of the default model and the baselines with dense reference computations."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from geoassets.common.arrays import find_top_indices
from geoassets.common.geo import compute_pairwise_km
from geoassets.common.softmax import RankingBatch
from geoassets.recommend.methods.item_knn import ItemKnn
from geoassets.recommend.methods.near_popular import NearPopular
from geoassets.recommend.methods.repeat_popular import RepeatPopular
from geoassets.recommend.ranker.candidates import CandidatePool, compute_link_weights, retrieve_from_pool
from geoassets.recommend.ranker.context import (
    RANKER_CONTEXT_VALUES,
    compute_context_multipliers,
    compute_log_lifts,
    fit_context_weights,
)
from geoassets.recommend.ranker.examples import TrainingExamples
from geoassets.recommend.ranker.histories import Histories, Timeline
from geoassets.recommend.ranker.links import find_strongest_links
from geoassets.recommend.ranker.network import compute_model_logits, fit_network
from geoassets_tests.recommend.datasets import build_dataset

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(1, 60))
def test_top_k_matches_full_sort(seed, k):
    values = np.random.default_rng(seed).random(seed % 900, dtype=np.float32).round(1 + seed % 3)
    assert find_top_indices(values, k).tolist() == np.argsort(-values, kind="stable")[:k].tolist()


@given(SEEDS)
def test_strongest_links_match_dense_products(seed):
    incidence_matrices = [sparse.random(size, 30, 0.2, "csr", random_state=seed + size) for size in (12, 40)]
    links = find_strongest_links([(incidence.T, incidence) for incidence in incidence_matrices], 6, 2, counted=2)
    cooccurrences = np.stack(
        [(incidence.T @ incidence).toarray() * (1 - np.eye(30)) for incidence in incidence_matrices], axis=2
    )
    strengths = (cooccurrences / (cooccurrences.sum(axis=1, keepdims=True) + 2)).sum(axis=2)
    assert links.totals == pytest.approx(cooccurrences.sum(axis=1), abs=1e-4)
    assert links.strengths == pytest.approx(-np.sort(-strengths)[:, :6], abs=1e-5)
    expected_counts = np.take_along_axis(cooccurrences, links.targets[:, :, None], 1) * (links.targets >= 0)[:, :, None]
    assert links.counts == pytest.approx(expected_counts, abs=1e-5)


@given(SEEDS)
def test_candidates_are_top_scoring_unvisited_pois(seed):
    rng, dataset = np.random.default_rng(seed), build_dataset()
    histories, poi_count = (
        Histories.from_users(Timeline.from_dataset(dataset, 8), dataset, rng.integers(200, size=5)),
        dataset.shape[1],
    )
    targets = np.argsort(rng.random((poi_count, poi_count)))[:, :4].astype(np.int32)
    strengths, link_matrix = rng.random(targets.shape, dtype=np.float32) / 20, np.zeros((poi_count, poi_count))
    np.put_along_axis(link_matrix, targets, strengths, 1)
    pool = CandidatePool.from_shares(rng.dirichlet(np.ones(poi_count)), rng.choice([0, 1, 3], poi_count))
    retrieval_scores = (
        histories.to_matrix(compute_link_weights(histories)) @ link_matrix + pool.popularity_shares
    ) * pool.weights
    retrieval_scores[histories.to_matrix(histories.visit_counts).nonzero()] = 0
    top_indices = np.argsort(-retrieval_scores)[:, :6]
    expected = np.where(np.take_along_axis(retrieval_scores, top_indices, 1) > 0, top_indices, -1)
    assert retrieve_from_pool(histories, targets, strengths, pool, 6).tolist() == expected.tolist()


def test_first_visit_to_each_poi_except_initial_visit_is_in_one_example():
    dataset = build_dataset()
    examples = TrainingExamples.from_visit_cutoffs(dataset, Timeline.from_dataset(dataset, 8), 0)
    example_counts = np.bincount(
        np.concatenate(list(map(np.arange, examples.end_indices, examples.label_end_indices))),
        minlength=len(dataset.users),
    )
    is_after_initial_visit = np.arange(len(example_counts)) > dataset.user_starts[dataset.users]
    assert (example_counts[dataset.is_first_visit] == is_after_initial_visit[dataset.is_first_visit]).all()


def test_baselines_match_their_formulas():
    dataset, user_indices = build_dataset(), np.arange(50)
    visited = dataset.visited.toarray()
    cooccurrences = visited.T @ (visited / np.sqrt(visited.sum(axis=1, keepdims=True)))
    cosines = cooccurrences / np.sqrt(np.outer(np.diag(cooccurrences), np.diag(cooccurrences)))
    assert ItemKnn({"source": 0.5, "target": 0.5}).fit(dataset).scores(user_indices) == pytest.approx(
        visited[user_indices] @ cosines, rel=1e-4
    )

    near_popular, last_poi_indices = (
        NearPopular({"reach": 0.1, "power": 2}).fit(dataset),
        dataset.places[dataset.user_starts[user_indices + 1] - 1],
    )
    distances_km = compute_pairwise_km(*dataset.pois.select("lat", "lon").to_numpy().T)[last_poi_indices]
    expected = visited.sum(axis=0) / (distances_km + 0.1 * near_popular.scale_km) ** 2
    assert near_popular.scores(user_indices) / near_popular.scale_km**2 == pytest.approx(expected, rel=1e-4)

    for scores, visit_counts in zip(
        RepeatPopular().fit(dataset).scores(user_indices), dataset.counts[user_indices].toarray(), strict=True
    ):
        assert np.argsort(scores, kind="stable").tolist() == np.lexsort((dataset.visitors, visit_counts)).tolist()


def test_network_learns_nonlinear_interaction():
    rng = np.random.default_rng(0)
    features, gates = rng.normal(size=(4000, 2, 8)).astype(np.float32), np.ones((4000, 1))
    labels = (features[:, 0] * features[:, 1]).argmax(axis=1)
    batch = RankingBatch(features, gates, np.ones((4000, 8), bool), np.eye(8, dtype=np.float32)[labels])
    model = fit_network(batch[:3000], np.zeros((3000, 8), np.float32), 0) | {"linear": np.zeros((1, 2))}
    assert (compute_model_logits(features, gates, model).argmax(axis=1) == labels)[3000:].mean() > 0.8, (
        "random guessing has accuracy 0.125"
    )


def test_context_weights_recover_generating_weights():
    rng = np.random.default_rng(0)
    lifts, logits = rng.normal(size=(4000, 4, 10)).astype(np.float32), rng.normal(size=(4000, 10))
    labels = np.eye(10)[(logits + [0.7, -0.3, 0.3, -1] @ lifts + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    weights = fit_context_weights(RankingBatch(lifts, np.ones((4000, 1)), labels >= 0, labels), logits, np.arange(4000))
    assert weights == pytest.approx([0.7, 0, 0.3 / 2, 0], rel=0.2), "a weak context weight must be halved"


def test_sunny_falls_back_to_dry_when_only_rain_is_recorded():
    dataset, sky_conditions = build_dataset(), RANKER_CONTEXT_VALUES["sky"]
    is_rainy = (dataset.visits["sky"] == "rainy").to_numpy()
    log_lifts_by_context = {
        "sky": compute_log_lifts(
            dataset, np.where(is_rainy, sky_conditions.index("rainy"), sky_conditions.index("dry")), "sky"
        )
    }
    is_outdoor = dataset.pois.select(pl.col("category").is_in(["garden", "quay"])).to_series().to_numpy()
    sunny, rainy, snowy = (
        compute_context_multipliers(log_lifts_by_context, np.arange(24), None, sky, False)
        for sky in ("sunny", "rainy", "snowy")
    )
    assert sunny[0][is_outdoor].mean() > 1 > rainy[0][is_outdoor].mean()
    assert np.average(sunny[0], weights=dataset.visitors) == pytest.approx(1, abs=0.03)
    assert (sunny[1], snowy[1], set(snowy[0])) == ([], ["when it is snowy"], {1})
