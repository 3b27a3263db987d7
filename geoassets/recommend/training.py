"""Training of the served models on all visits, and the tables that describe them."""

import numpy as np
import polars as pl

from geoassets.common.arrays import matrix_to_lists
from geoassets.common.output import StepOutput
from geoassets.config.recommend import ServingSettings
from geoassets.config.section import Settings
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.graphs import SimilarityGraphs
from geoassets.recommend.methods.cnnmf import Cnnmf
from geoassets.recommend.methods.two_stage import fit_cnnmf_stage, fit_ranker_stage
from geoassets.recommend.methods.wmf import Wmf
from geoassets.recommend.ranker.fitting import RANKER_L2_PENALTIES
from geoassets.recommend.validation.tuning import REFRESH_TUNING_LIMITS, tune_parameters
from geoassets.schemas.recommend import CnnmfFactors, CnnModels, RecommenderModels, WmfFactors


def train_wmf(dataset: Dataset, settings: Settings) -> StepOutput:
    """Tune and fit weighted matrix factorization (WMF), and return the `wmf_factors` output."""
    if dataset.visits.is_empty():
        return StepOutput(WmfFactors.create_empty_frame())
    model = Wmf(tune_parameters(Wmf, dataset, settings, sample=REFRESH_TUNING_LIMITS), 0, settings).fit(dataset)
    settings_summary = f"regularization {model.regularization:.3g}, confidence {model.parameters['confidence']:.3g}"
    return StepOutput(
        _build_factor_table(dataset.user_ids, dataset.pois, model.user_factors, model.place_factors),
        markdown_metadata={"chosen settings": settings_summary},
    )


def train_cnnmf(
    dataset: Dataset, settings: Settings, graphs: SimilarityGraphs, picture_features: pl.DataFrame
) -> StepOutput:
    """Fit CNNMF (matrix factorization with picture features), and return the `cnn_models` output.

    It has the model as arrays, and a table that describes the head, which maps a place's content to its factors.
    """
    if dataset.visits.is_empty():
        return StepOutput(CnnModels.create_empty_frame())
    model = fit_cnnmf_stage(dataset, settings, graphs=graphs)
    if picture_features.is_empty():
        return StepOutput(CnnModels.create_empty_frame(), arrays=model.to_arrays())
    is_training_place = dataset.content.has_pictures & (dataset.visitors > 0)
    row = picture_features.select("backbone", "weights_hash").row(0, named=True) | {
        "head": model.head.kind,
        "places": is_training_place.sum(),
        "pictures": is_training_place[dataset.content.picture_place_indices].sum(),
        "validation_loss": model.head.losses[-1],
        "losses": model.head.losses.tolist(),
    }
    return StepOutput(pl.DataFrame([row], CnnModels.get_polars_schema()), arrays=model.to_arrays())


def build_cnnmf_factor_table(visits: pl.DataFrame, pois: pl.DataFrame, cnn_models: StepOutput) -> pl.DataFrame:
    """Return the `cnnmf_factors` table of the model stored in `cnn_models`."""
    if visits.is_empty():
        return CnnmfFactors.create_empty_frame()
    factors = cnn_models.arrays["user_factors"], cnn_models.arrays["place_factors"]
    return _build_factor_table(visits["user_id"].unique().sort(), pois, *factors)


def train_recommender(dataset: Dataset, settings: Settings, cnn_models: StepOutput) -> StepOutput:
    """Fit the rankers on the factors in `cnn_models`, and return the `recommender_models` output."""
    if dataset.visits.is_empty():
        return StepOutput(RecommenderModels.create_empty_frame())
    cnnmf = Cnnmf.from_arrays(cnn_models.arrays, settings)
    method = settings[ServingSettings].method
    objective_weights = cnnmf.resolve_objective_weights(dataset)
    arrays, ranker = fit_ranker_stage(dataset, cnnmf, objective_weights)
    uses_popularity_fallback = method == "default" and not ranker.beats_popularity
    row = {
        "method": "popularity" if uses_popularity_fallback else method,
        "penalty": RANKER_L2_PENALTIES["continuing"] if ranker.validation_ndcg else None,
        "validation_ndcg": ranker.validation_ndcg,
        "popularity_ndcg": ranker.popularity_ndcg,
        **objective_weights,
        **{f"{name}_weight": weight for name, weight in ranker.context_weights.items()},
    }
    notes: tuple[str, ...] = ()
    if uses_popularity_fallback:
        notes = ("The visits are too few to beat popularity, so places are recommended by popularity.",)
    return StepOutput(pl.DataFrame([row], RecommenderModels.get_polars_schema()), arrays=arrays, notes=notes)


def _build_factor_table(
    user_ids: pl.Series, pois: pl.DataFrame, user_factors: np.ndarray, place_factors: np.ndarray
) -> pl.DataFrame:
    entities = ("user", user_ids, user_factors), ("poi", pois["poi_id"], place_factors)
    return pl.concat(
        pl.select(kind=pl.lit(kind), id=ids, factors=matrix_to_lists(factors)) for kind, ids, factors in entities
    )
