"""The default, two-stage recommender: matrix factorization (CNNMF), then rankers for places with and without visits."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from geoassets.common.arrays import add_key_prefix
from geoassets.config.mining import TrajectorySettings
from geoassets.config.section import Settings
from geoassets.recommend.cold_start.ranker import fit_cold_start_ranker
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.folding_in import PlaceFactors
from geoassets.recommend.graphs import SimilarityGraphs
from geoassets.recommend.method import Parameters, Recommender
from geoassets.recommend.methods.cnnmf import Cnnmf, CnnmfWithoutPictures
from geoassets.recommend.ranker.examples import TrainingExamples
from geoassets.recommend.ranker.fitting import FittedRanker, fit_ranker
from geoassets.recommend.ranker.histories import Histories, Timeline
from geoassets.recommend.scorer import Scorer
from geoassets.recommend.validation.tuning import REFRESH_TUNING_LIMITS, tune_parameters


def fit_cnnmf_stage(
    dataset: Dataset,
    settings: Settings,
    parameters: Parameters | None = None,
    seed: int = 0,
    graphs: SimilarityGraphs | None = None,
) -> Cnnmf:
    """Return the first stage: a fitted CNNMF model, tuned without pictures unless `parameters` is given."""
    parameters = parameters or tune_parameters(CnnmfWithoutPictures, dataset, settings, sample=REFRESH_TUNING_LIMITS)
    return Cnnmf(parameters, seed, settings).fit(dataset, graphs)


def fit_ranker_stage(
    dataset: Dataset, cnnmf: Cnnmf, objective_weights: Mapping[str, float]
) -> tuple[dict[str, np.ndarray], FittedRanker]:
    """Fit the second stage, and return the arrays of a `Scorer` and the ranker of visited places.

    `objective_weights` is the result of `cnnmf.resolve_objective_weights`.
    """
    gap_hours = cnnmf.settings[TrajectorySettings].gap_hours
    factor_arrays = {
        "factors": cnnmf.place_factors,
        "estimates": cnnmf.estimates,
        "weights": np.array([objective_weights["confidence"], objective_weights["regularization"]]),
    }
    examples = TrainingExamples.from_visit_cutoffs(dataset, Timeline.from_dataset(dataset, gap_hours), cnnmf.seed)
    ranker = fit_ranker(dataset, examples, gap_hours, cnnmf.seed)
    arrays = {
        "visitors": dataset.visitors,
        "gap_hours": np.array([gap_hours], dtype=np.float64),
        **add_key_prefix("cnnmf", factor_arrays),
        **add_key_prefix("cold", fit_cold_start_ranker(dataset, examples, PlaceFactors(**factor_arrays))),
    }
    return arrays | ranker.arrays, ranker


class TwoStageRecommender(Recommender):
    """CNNMF and the rankers as one method; the pipeline fits them as separate assets. `fit` also tunes CNNMF."""

    name = "default"

    def fit(self, data: Dataset) -> Self:
        cnnmf = fit_cnnmf_stage(data, self.settings, self.parameters, self.seed)
        arrays, _ = fit_ranker_stage(data, cnnmf, cnnmf.resolve_objective_weights(data))
        self.dataset = data
        self.scorer = Scorer(arrays, data.content)
        self.timeline = Timeline.from_dataset(data, self.scorer.trip_gap_hours)
        self.concentration = _estimate_concentration(data)
        self.pool = self.scorer.build_pool(np.ones(data.shape[1]))
        return self

    def scores(self, users: np.ndarray) -> np.ndarray:
        """Return users × places scores. Revisits, which some protocols count, follow a Chinese restaurant process."""
        histories = Histories.from_users(self.timeline, self.dataset, users)
        popularity_shares = self.pool.popularity_shares
        candidates = self.scorer.retrieve_candidates(
            histories, self.pool, self.scorer.unvisited_place_groups, np.ones(len(popularity_shares))
        )
        # Non-candidates rank last, by popularity. An extra column receives the scores of the -1 padding.
        scores = np.tile(np.append(popularity_shares, popularity_shares[:1]) - 1, (len(users), 1))
        np.put_along_axis(scores, candidates.places, self.scorer.score_candidates(histories, candidates, self.pool), 1)
        visit_counts = self.dataset.counts[users].tocoo()
        scores[visit_counts.row, visit_counts.col] = (
            visit_counts.data / self.concentration + popularity_shares[visit_counts.col]
        )
        return scores[:, :-1]


def _estimate_concentration(dataset: Dataset) -> float:
    """Return the concentration α of the Chinese restaurant process that best fits `dataset`.

    In that process, a user's visit after n earlier ones is a first visit to its place with probability α / (α + n).
    """
    earlier_visit_counts = np.arange(len(dataset.users)) - dataset.user_starts[dataset.users]
    alphas = np.geomspace(0.5, 1000, 40)
    first_visit_probabilities = alphas[:, None] / (
        alphas[:, None] + np.arange(earlier_visit_counts.max(initial=-1) + 1)
    )
    expected_first_visit_counts = first_visit_probabilities @ np.bincount(earlier_visit_counts)
    return float(alphas[np.abs(expected_first_visit_counts - dataset.counts.nnz).argmin()])
