"""Steps that train models. None reads `new_pois`, so adding a new place retrains nothing."""

from typing import Annotated

import polars as pl

from geoassets.assets.pois import PoiContent, PoiPositions
from geoassets.common.output import StepOutput
from geoassets.config.features import SimilaritySettings, TopicModelSettings
from geoassets.config.mining import TrajectorySettings
from geoassets.config.recommend import CnnmfWeights, ColdStartSettings, FactorSettings, ServingSettings
from geoassets.config.section import Settings
from geoassets.pipeline.step import step
from geoassets.schemas.itineraries import ItineraryModels, PoiTransitions
from geoassets.schemas.recommend import CnnmfFactors, CnnModels, RecommenderModels, WmfFactors

NEEDS_TIMES_OF_DAY = "times of day in the photos or visits"


@step(WmfFactors, required_input="visits")
def wmf_factors(visits: pl.DataFrame, pois: PoiPositions, settings: Annotated[Settings, FactorSettings]) -> StepOutput:
    """Return the user and place factors of weighted matrix factorization."""
    from geoassets.recommend.dataset import Dataset
    from geoassets.recommend.training import train_wmf

    return train_wmf(Dataset.from_visits(visits, pois), settings)


@step(CnnModels, required_input="pictures of known places")
def cnn_models(
    visits: pl.DataFrame,
    pois: PoiContent,
    visit_contexts: pl.DataFrame,
    user_similarities: pl.DataFrame,
    poi_similarities: pl.DataFrame,
    picture_features: StepOutput,
    settings: Annotated[
        Settings, FactorSettings, CnnmfWeights, ColdStartSettings, TopicModelSettings, SimilaritySettings
    ],
) -> StepOutput:
    """Return the trained CNNMF model (matrix factorization with picture features) and its cold-start head."""
    from geoassets.recommend.dataset import Dataset
    from geoassets.recommend.graphs import SimilarityGraphs
    from geoassets.recommend.training import train_cnnmf

    dataset = Dataset.from_tables(visits, pois, visit_contexts, picture_features)
    return train_cnnmf(
        dataset,
        settings,
        SimilarityGraphs.from_tables(dataset, user_similarities, poi_similarities),
        picture_features.table,
    )


@step(CnnmfFactors, required_input="visits")
def cnnmf_factors(visits: pl.DataFrame, pois: PoiPositions, cnn_models: StepOutput) -> pl.DataFrame:
    """Return the user and place factors of `cnn_models` as a table."""
    from geoassets.recommend.training import build_cnnmf_factor_table

    return build_cnnmf_factor_table(visits, pois, cnn_models)


@step(RecommenderModels, required_input="visits")
def recommender_models(
    visits: pl.DataFrame,
    pois: PoiContent,
    visit_contexts: pl.DataFrame,
    picture_features: StepOutput,
    cnn_models: StepOutput,
    settings: Annotated[Settings, FactorSettings, CnnmfWeights, TrajectorySettings, ServingSettings],
) -> StepOutput:
    """Return the trained recommender that is served."""
    from geoassets.recommend.dataset import Dataset
    from geoassets.recommend.training import train_recommender

    return train_recommender(Dataset.from_tables(visits, pois, visit_contexts, picture_features), settings, cnn_models)


@step(PoiTransitions, required_input=NEEDS_TIMES_OF_DAY)
def poi_transitions(trajectory_stops: pl.DataFrame, pois: PoiContent) -> pl.DataFrame:
    """Return the table of transitions between places."""
    from geoassets.itineraries.training import build_transition_table
    from geoassets.itineraries.trips import Trips

    return build_transition_table(Trips.from_tables(trajectory_stops, pois))


@step(ItineraryModels, required_input=NEEDS_TIMES_OF_DAY)
def itinerary_models(trajectory_stops: pl.DataFrame, pois: PoiContent) -> StepOutput:
    """Return the trained itinerary planner."""
    from geoassets.itineraries.training import train_planner
    from geoassets.itineraries.trips import Trips

    return train_planner(Trips.from_tables(trajectory_stops, pois))
