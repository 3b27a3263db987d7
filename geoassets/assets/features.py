"""Steps that compute features of visits, users, places and pictures."""

import polars as pl

from geoassets.assets.pois import PoiIds, PoiPositions, PoiVisibility
from geoassets.common.output import StepOutput
from geoassets.common.workspace import Workspace
from geoassets.config.features import SimilaritySettings, TopicModelSettings
from geoassets.config.pictures import BackboneSettings
from geoassets.inputs.file_groups import WEIGHTS_FILES
from geoassets.pipeline.step import step
from geoassets.schemas.features import (
    PoiFeatures,
    PoiSimilarities,
    Topics,
    UserFeatures,
    UserSimilarities,
    VisitContexts,
)
from geoassets.schemas.pictures import NewPoiPictureFeatures, PictureFeatures


@step(VisitContexts, required_input="visits")
def visit_contexts(
    visits: pl.DataFrame, pois: PoiPositions, weather: pl.DataFrame, photos: pl.LazyFrame, photo_pois: pl.LazyFrame
) -> pl.DataFrame:
    """Return the calendar context, weather and tags of each visit."""
    from geoassets.features import contexts

    return contexts.build_visit_contexts(visits, pois, weather, photos, photo_pois)


@step(Topics, required_input="tags in the photos")
def topics(visit_contexts: pl.DataFrame, pois: PoiVisibility, settings: TopicModelSettings) -> StepOutput:
    """Return the word weights of the latent Dirichlet allocation (LDA) topics, and their top words for display."""
    from geoassets.features.topics import fit_topics, format_top_words
    from geoassets.privacy.places import list_withheld_ids, remove_withheld_rows

    table = fit_topics(visit_contexts, settings.count)
    public_contexts = remove_withheld_rows(visit_contexts.lazy(), list_withheld_ids(pois)).collect()
    return StepOutput(table, markdown_metadata=format_top_words(table, public_contexts))


@step(UserFeatures, required_input="visits")
def user_features(visit_contexts: pl.DataFrame, topics: pl.DataFrame) -> pl.DataFrame:
    """Return each user's distributions over contexts and topics."""
    from geoassets.features.profiles import build_profiles

    return build_profiles(visit_contexts, topics, "user_id")


@step(PoiFeatures, required_input="places")
def poi_features(visit_contexts: pl.DataFrame, topics: pl.DataFrame, pois: PoiIds) -> pl.DataFrame:
    """Return each place's distributions over contexts and topics."""
    from geoassets.features.profiles import build_profiles

    return build_profiles(visit_contexts, topics, "poi_id", pois["poi_id"])


@step(UserSimilarities, required_input="dates or tags")
def user_similarities(user_features: pl.DataFrame, settings: SimilaritySettings) -> pl.DataFrame:
    """Return each user's most similar users."""
    from geoassets.features import similarities

    return similarities.compute_user_similarities(user_features, settings)


@step(PoiSimilarities, required_input="positions, dates or tags")
def poi_similarities(poi_features: pl.DataFrame, pois: PoiPositions, settings: SimilaritySettings) -> pl.DataFrame:
    """Return each place's most similar places."""
    from geoassets.features import similarities

    return similarities.compute_poi_similarities(poi_features, pois, settings)


@step(PictureFeatures, files=WEIGHTS_FILES, required_input="pictures of known places")
def picture_features(city: Workspace, pictures: pl.DataFrame, backbone: BackboneSettings) -> StepOutput:
    """Return the embeddings of the pictures of the places in `pois`."""
    from geoassets.pictures.features import embed_pictures

    return embed_pictures(city, pictures, backbone)


@step(NewPoiPictureFeatures, files=WEIGHTS_FILES, required_input="pictures of new places")
def new_poi_picture_features(city: Workspace, new_poi_pictures: pl.DataFrame, backbone: BackboneSettings) -> StepOutput:
    """Return the embeddings of the pictures of the places in `new_pois`."""
    from geoassets.pictures.features import embed_pictures

    return embed_pictures(city, new_poi_pictures, backbone)
