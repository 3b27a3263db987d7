"""Steps that produce recommendations and itineraries. They run inference only, and train nothing."""

import polars as pl

from geoassets.assets.pois import PoiContent
from geoassets.common.output import StepOutput
from geoassets.config.city import RegionSettings
from geoassets.config.recommend import RecommendationListSettings
from geoassets.pipeline.step import step
from geoassets.schemas.itineraries import DayPlans, Itineraries
from geoassets.schemas.recommend import NewPoiFactors, NewPoiRecommendations, Recommendations
from geoassets.schemas.sources import NewPois


@step(NewPoiFactors, required_input="a new_pois file")
def new_poi_factors(
    new_pois: pl.DataFrame,
    new_poi_picture_features: StepOutput,
    pois: PoiContent,
    picture_features: StepOutput,
    cnn_models: StepOutput,
) -> pl.DataFrame:
    """Return the cold-start estimates of the new places' factors."""
    from geoassets.recommend.cold_start.new_places import estimate_new_poi_factors

    return estimate_new_poi_factors(new_pois, new_poi_picture_features, pois, picture_features, cnn_models)


@step(Recommendations, required_input="visits, and places that their users have not been to")
def recommendations(
    visits: pl.DataFrame,
    pois: pl.DataFrame,
    picture_features: StepOutput,
    recommender_models: StepOutput,
    new_pois: pl.DataFrame,
    new_poi_picture_features: StepOutput,
    new_poi_factors: pl.DataFrame,
    lists: RecommendationListSettings,
) -> pl.DataFrame:
    """Return each user's ranked list of recommended places."""
    from geoassets.recommend.dataset import Dataset
    from geoassets.recommend.service import RecommendationService

    dataset = Dataset.from_tables(visits, pois, None, picture_features)
    new_poi_inputs = new_pois, new_poi_picture_features, new_poi_factors
    service = RecommendationService(dataset, visits, recommender_models, *new_poi_inputs)
    return service.build_recommendation_table(lists.length)


@step(NewPoiRecommendations, required_input="a new_pois file")
def new_poi_recommendations(
    visits: pl.DataFrame,
    pois: pl.DataFrame,
    picture_features: StepOutput,
    recommender_models: StepOutput,
    new_pois: pl.DataFrame,
    new_poi_picture_features: StepOutput,
    new_poi_factors: pl.DataFrame,
    lists: RecommendationListSettings,
) -> pl.DataFrame:
    """Return each user's ranked list of new places only."""
    from geoassets.recommend.dataset import Dataset
    from geoassets.recommend.service import RecommendationService

    if new_pois.is_empty():
        return NewPoiRecommendations.create_empty_frame()
    dataset = Dataset.from_tables(visits, pois, None, picture_features)
    new_poi_inputs = new_pois, new_poi_picture_features, new_poi_factors
    service = RecommendationService(dataset, visits, recommender_models, *new_poi_inputs)
    return service.build_recommendation_table(lists.length, new_pois_only=True)


@step(Itineraries, required_input="trajectories of three or more stops")
def itineraries(
    trajectory_stops: pl.DataFrame,
    visits: pl.DataFrame,
    photo_months: pl.DataFrame,
    pois: pl.DataFrame,
    itinerary_models: StepOutput,
    streets: StepOutput,
    travel_times: pl.DataFrame,
) -> pl.DataFrame:
    """Return planned itineraries for the most frequent queries in the trajectories."""
    from geoassets.itineraries.plans.places import CityPlaces
    from geoassets.itineraries.tables import build_frequent_itineraries
    from geoassets.streets.travel import TravelModel

    city_places = CityPlaces(
        pois, NewPois.create_empty_frame(), visits, TravelModel(travel_times, streets.arrays), photo_months=photo_months
    )
    return build_frequent_itineraries(trajectory_stops, pois, city_places, itinerary_models)


@step(DayPlans, required_input="visits to places that have positions")
def day_plans(
    visits: pl.DataFrame,
    photo_months: pl.DataFrame,
    pois: pl.DataFrame,
    streets: StepOutput,
    travel_times: pl.DataFrame,
    region: RegionSettings,
) -> pl.DataFrame:
    """Return the precomputed day plans."""
    from geoassets.itineraries.plans.day_plans import build_day_plans
    from geoassets.itineraries.plans.places import CityPlaces
    from geoassets.streets.travel import TravelModel

    travel_model = TravelModel(travel_times, streets.arrays)
    return build_day_plans(
        CityPlaces(pois, NewPois.create_empty_frame(), visits, travel_model, None, region.code, photo_months)
    )
