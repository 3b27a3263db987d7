"""CNNMF: matrix factorisation (MF) with picture features from a convolutional neural network (CNN)."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression

from geoassets.common.geo import compute_pairwise_km
from geoassets.common.softmax import RankingBatch, compute_logits, fit_softmax
from geoassets.config.recommend import CnnmfWeights, ColdStartSettings
from geoassets.recommend.als import AlsObjective, compute_extra_confidence
from geoassets.recommend.cold_start import kernel_head
from geoassets.recommend.cold_start.network_head import predict_network_head
from geoassets.recommend.content import compute_content_similarities
from geoassets.recommend.methods.cnnmf import Cnnmf, CnnmfWithoutPictures
from geoassets_tests.recommend.datasets import build_dataset, make_small_settings


def generate_visit_counts(rng, shape=(30, 14)):
    return sparse.csr_matrix(rng.poisson(0.5, shape).astype(np.float32))


@given(st.integers(0, 10**6), st.integers(1, 20), st.sampled_from([0.01, 1, 30]))
def test_als_sweep_never_increases_equation_10_loss(seed, dimensions, penalty_weight):
    rng = np.random.default_rng(seed)
    visit_counts = generate_visit_counts(rng)
    similarity_matrices = [sparse.random(size, size, 0.2, "csr", np.float32, rng) for size in visit_counts.shape]
    anchors, anchor_weights = rng.normal(size=(14, dimensions)), penalty_weight * rng.integers(2, size=14)
    objective = AlsObjective(
        compute_extra_confidence(visit_counts, 3),
        0.1,
        *(penalty_weight * (matrix + matrix.T) for matrix in similarity_matrices),
        anchors,
        anchor_weights,
    )

    def compute_loss(*factors):
        user_factors, poi_factors = (factor_matrix.astype(float) for factor_matrix in factors)
        total_loss = (
            (1 + 3 * np.log1p(visit_counts.toarray()))
            * ((visit_counts.toarray() > 0) - user_factors @ poi_factors.T) ** 2
        ).sum()
        for factor_matrix, similarity in zip((user_factors, poi_factors), similarity_matrices, strict=True):
            total_loss += (
                penalty_weight
                * (similarity.toarray() * ((factor_matrix[:, None] - factor_matrix) ** 2).sum(axis=2)).sum()
                + 0.1 * (factor_matrix**2).sum()
            )
        return (total_loss + anchor_weights @ ((poi_factors - anchors) ** 2).sum(axis=1)) / 2

    factors = objective.fit_factors(dimensions, 0, seed)
    for _ in range(6):
        previous_loss, factors = compute_loss(*factors), objective.run_sweep(*factors)
        assert compute_loss(*factors) <= previous_loss * (1 + 1e-5)


@pytest.mark.parametrize("dimensions", [3, 24])
def test_plain_als_matches_implicit_exact_solver(dimensions):
    visit_counts = generate_visit_counts(np.random.default_rng(0), (60, 30))
    objective = AlsObjective(compute_extra_confidence(visit_counts, 2), 1.5)
    user_factors, poi_factors = objective.fit_factors(dimensions, 0, 0)
    model = AlternatingLeastSquares(dimensions, 1.5, iterations=5, use_cg=False, num_threads=1)
    model.user_factors, model.item_factors = user_factors.copy(), poi_factors.copy()
    model.fit(visit_counts.sign() + compute_extra_confidence(visit_counts, 2), show_progress=False)
    user_factors, poi_factors = objective.fit_factors(dimensions, 5, 0)
    assert user_factors == pytest.approx(model.user_factors, abs=2e-3)
    assert poi_factors == pytest.approx(model.item_factors, abs=2e-3)


@pytest.mark.parametrize("picture_weight", [0, 5])
def test_images_affect_poi_factors_only_with_positive_picture_weight(picture_weight):
    dataset, settings = build_dataset(), make_small_settings(CnnmfWeights(picture_weight=picture_weight))
    dataset = replace(
        dataset, content=replace(dataset.content, places=dataset.content.places.with_columns(category=pl.lit("any")))
    )
    shuffled_dataset = replace(
        dataset, content=replace(dataset.content, picture_features=np.roll(dataset.content.picture_features, 5, axis=0))
    )
    parameters = {"confidence": 2, "smoothing": 0.01, "shrinkage": 0.15}
    assert np.array_equal(
        *(Cnnmf(parameters, 0, settings).fit(variant).place_factors for variant in (dataset, shuffled_dataset))
    ) == (picture_weight == 0)


def test_kernel_head_held_out_estimates_match_leave_one_out_refit():
    content, targets = build_dataset().content, np.random.default_rng(0).normal(size=(24, 3))
    targets += 3 * content.picture_means[:, 1:4]
    head = kernel_head.fit_kernel_head(content, targets, np.ones(24, dtype=bool))
    kernel_parameters, target_mean = head.arrays["settings"], head.arrays["mean"]
    vectors, distances_km = (
        content.compute_vectors(content),
        compute_pairwise_km(*content.places.select("lat", "lon").to_numpy().T),
    )
    kernel = kernel_head._kernel(compute_content_similarities(vectors, vectors), distances_km, kernel_parameters)
    for poi_index in range(24):
        is_training = np.arange(24) != poi_index
        ridge = KernelRidge(alpha=kernel_parameters[-1], kernel="precomputed").fit(
            kernel[is_training][:, is_training], targets[is_training] - target_mean
        )
        assert head.held_out_estimates[poi_index] == pytest.approx(
            target_mean + ridge.predict(kernel[[poi_index]][:, is_training])[0], abs=1e-4
        )
    assert head.losses[-1] < 0.6


def test_network_head_trains_later_layers():
    dataset, settings = build_dataset(), make_small_settings(ColdStartSettings(head="network", epochs=60))
    fc7_parameters = {"fc7.weight": 8 * np.eye(12, dtype=np.float32), "fc7.bias": np.zeros(12, np.float32)}
    dataset = replace(dataset, content=replace(dataset.content, pretrained_layers=fc7_parameters))
    model = Cnnmf(CnnmfWithoutPictures.candidates(dataset)[1], 0, settings)
    model.place_factors = dataset.content.picture_means[:, :8]
    head = model.fit_head(dataset)
    assert head.losses[-1] < head.losses[0] / 2
    assert not np.array_equal(head.arrays["fc7.weight"], fc7_parameters["fc7.weight"])
    assert predict_network_head(head.arrays, dataset.content) == pytest.approx(head.held_out_estimates)


def test_two_candidate_softmax_matches_logistic_regression():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 3, 2)).astype(np.float32)
    difference = features[:, :, 1] - features[:, :, 0]
    is_second_chosen = difference @ [1, -2, 0] + rng.logistic(size=500) > 0
    batch = RankingBatch(features, np.ones((500, 1)), np.ones((500, 2), bool), np.eye(2)[is_second_chosen.astype(int)])
    expected = (
        LogisticRegression(alpha=0, fit_intercept=False).fit(difference, is_second_chosen).decision_function(difference)
    )
    assert np.diff(compute_logits(features, batch.query_features, fit_softmax(batch, 1e-6, 1)))[:, 0] == pytest.approx(
        expected, abs=0.05
    )
