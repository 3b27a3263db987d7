"""Contract tests for every recommendation method."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from geoassets.config.recommend import FactorSettings
from geoassets.config.section import DEFAULT_SETTINGS
from geoassets.evaluation.protocols import generate_trials
from geoassets.recommend.registry import RECOMMENDERS
from geoassets.recommend.validation.splits import split_cold_start, split_warm_start
from geoassets.recommend.validation.tuning import MAX_TUNING_TRIALS, compute_validation_score, tune_parameters
from geoassets_tests.recommend.datasets import build_dataset, make_small_settings

parametrize_methods = pytest.mark.parametrize("method", RECOMMENDERS.values(), ids=RECOMMENDERS)


@pytest.fixture(scope="module")
def split():
    return split_warm_start(build_dataset())


def fit_model(method, dataset, *sections):
    return method(method.candidates(dataset)[0], 0, make_small_settings(*sections)).fit(dataset)


@parametrize_methods
def test_method_is_deterministic_and_outperforms_random_ranking(method, split):
    assert method.find_missing_requirement(split.train) is None
    assert len(method.candidates(split.train)) in (1, MAX_TUNING_TRIALS)
    model = fit_model(method, split.train)
    assert np.array_equal(model.scores(split.users), fit_model(method, split.train).scores(split.users))
    score = compute_validation_score(model, split)
    model.scores = lambda user_indices: np.random.default_rng(0).random((len(user_indices), split.train.shape[1]))
    assert score > 1.1 * np.mean(compute_validation_score(model, split))


@parametrize_methods
@pytest.mark.parametrize("visit_count", [0, 1, 40])
def test_scores_are_finite_with_few_visits_and_excess_factors(method, visit_count):
    dataset = build_dataset()
    dataset = dataset.filter_visits(np.arange(dataset.visits.height) < visit_count)
    if method.find_missing_requirement(dataset):
        assert visit_count < 40, "every method must accept 40 visits"
    else:
        scores = fit_model(method, dataset, FactorSettings(dimensions=64)).scores(np.arange(dataset.shape[0]))
        assert scores.shape == dataset.shape
        assert np.isfinite(scores).all()


@pytest.mark.parametrize("method_name", ["vbpr", "vpoi", "vpmf", "cnnmf", "default"])
def test_cold_start_scores_correlate_with_category_preference(method_name):
    dataset = build_dataset()
    held_out_pois = np.arange(4)
    split = split_cold_start(dataset, held_out_pois)
    method = RECOMMENDERS[method_name]
    parameters = tune_parameters(
        method, split.train, DEFAULT_SETTINGS, next(generate_trials("new_only", dataset)).split_for_validation
    )
    scores = method(parameters).fit(split.train).scores(np.arange(dataset.shape[0]))[:, held_out_pois]
    is_same_category = (
        dataset.pois["category"].to_numpy()[:, None] == dataset.pois["category"].to_numpy()[held_out_pois]
    )
    preferences = split.train.visited @ is_same_category
    centred_matrices = [matrix - matrix.mean(axis=0) - matrix.mean(axis=1)[:, None] for matrix in (scores, preferences)]
    assert np.corrcoef(*(matrix.ravel() for matrix in centred_matrices))[0, 1] > 0.2, (
        "random scores give a correlation of 0 ± 0.04"
    )


@pytest.mark.parametrize("method_name", ["near_popular", "item_knn", "wmf", "ease", "dtmmf", "cnnmf", "default"])
def test_held_out_visits_do_not_affect_tuning_or_scores(method_name):
    dataset, method = build_dataset(), RECOMMENDERS[method_name]
    is_test = ~pl.col("visit_id").is_in(split_warm_start(dataset).train.visits["visit_id"].implode())
    poi_index = pl.when(is_test).then((pl.col("place") + 5) % dataset.shape[1]).otherwise("place")
    modified_visits = dataset.visits.with_columns(
        place=poi_index,
        poi_id=pl.lit(dataset.pois["poi_id"]).gather(poi_index),
        tags=pl.when(is_test).then(["leak"]).otherwise("tags"),
        season=pl.when(is_test).then(pl.lit("winter")).otherwise("season"),
    )
    splits = split_warm_start(dataset), split_warm_start(replace(dataset, visits=modified_visits))
    assert (splits[0].relevant != splits[1].relevant).nnz
    tuned_parameters = [tune_parameters(method, split.train, make_small_settings()) for split in splits]
    scores = [
        method(parameters, 0, make_small_settings()).fit(split.train).scores(np.arange(dataset.shape[0]))
        for parameters, split in zip(tuned_parameters, splits, strict=True)
    ]
    assert tuned_parameters[0] == tuned_parameters[1]
    assert np.array_equal(*scores)
