"""Steps that evaluate the served models against simple baselines. `geoassets benchmark` compares every method."""

from typing import Annotated

import polars as pl

from geoassets.assets.pois import PoiContent
from geoassets.common.output import StepOutput
from geoassets.config.features import SimilaritySettings, TopicModelSettings
from geoassets.config.mining import TrajectorySettings
from geoassets.config.recommend import CnnmfWeights, ColdStartSettings, FactorSettings, ServingSettings
from geoassets.config.section import Settings
from geoassets.evaluation.summary_scores import summarise_itinerary_metrics, summarise_recommendation_metrics
from geoassets.pipeline.step import step
from geoassets.schemas.itineraries import ItineraryMetrics, ItineraryPredictions
from geoassets.schemas.recommend import RecommendationMetrics

NEEDS_LONG_TRAJECTORIES = "trajectories of three or more stops"


@step(
    RecommendationMetrics,
    required_input="users with five or more visits",
    evaluated_step="recommender_models",
    extract_metrics=summarise_recommendation_metrics,
)
def recommendation_metrics(
    visits: pl.DataFrame,
    pois: PoiContent,
    visit_contexts: pl.DataFrame,
    picture_features: StepOutput,
    settings: Annotated[
        Settings,
        FactorSettings,
        CnnmfWeights,
        ColdStartSettings,
        TopicModelSettings,
        SimilaritySettings,
        TrajectorySettings,
        ServingSettings,
    ],
) -> pl.DataFrame:
    """Return the ranking metrics of the served recommender and the baselines on places seen in training."""
    from geoassets.evaluation.recommendations import compute_warm_metrics
    from geoassets.recommend.dataset import Dataset

    return compute_warm_metrics(Dataset.from_tables(visits, pois, visit_contexts, picture_features), settings)


@step(ItineraryPredictions, required_input=NEEDS_LONG_TRAJECTORIES)
def itinerary_predictions(trajectory_stops: pl.DataFrame, pois: PoiContent) -> pl.DataFrame:
    """Return the planners' predictions for held-out trajectories."""
    from geoassets.evaluation.itineraries import compute_itinerary_predictions
    from geoassets.itineraries.trips import Trips

    return compute_itinerary_predictions(Trips.from_tables(trajectory_stops, pois))


@step(
    ItineraryMetrics,
    required_input=NEEDS_LONG_TRAJECTORIES,
    evaluated_step="itinerary_models",
    extract_metrics=summarise_itinerary_metrics,
)
def itinerary_metrics(itinerary_predictions: pl.DataFrame, trajectories: pl.DataFrame) -> pl.DataFrame:
    """Return each planner's metrics, aggregated from `itinerary_predictions`."""
    from geoassets.evaluation.itineraries import summarise_predictions

    return summarise_predictions(itinerary_predictions, trajectories.filter(pl.col("stop_count") >= 3).height)
