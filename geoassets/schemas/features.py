"""Schemas of visit contexts, topics and similarities."""

import dataframely as dy

from geoassets.schemas.table import Table


class VisitContexts(Table):
    """The time and weather context of each visit. Unknown values are null."""

    visit_id = dy.Int64(description="The visit.")
    user_id = dy.String(description="The user.")
    poi_id = dy.String(description="The place.")
    day_kind = dy.String(nullable=True, description="weekday or weekend.")
    day_part = dy.String(nullable=True, description="am or pm.")
    season = dy.String(nullable=True, description="spring, summer, autumn or winter, flipped south of the equator.")
    temperature = dy.String(nullable=True, description="cold under 5 °C, cool under 15, warm under 25, else hot.")
    sky = dy.String(nullable=True, description="sunny, cloudy, rainy, snowy or foggy.")
    tags = dy.List(dy.String(), description="The distinct tags of its photos, without camera and app tags.")


class Topics(Table):
    """The LDA topics of the city's tags: each word's weight in each topic."""

    topic = dy.Int32(description="The topic's number, from 1.")
    rank = dy.Int32(description="The word's rank in the topic, from 1.")
    word = dy.String(description="A tag.")
    weight = dy.Float32(description="The word's probability in the topic.")


def _build_distribution_column(description: str) -> dy.List:
    return dy.List(dy.Float32(), nullable=True, description=f"{description}; null if unknown.")


class _UserId(Table):
    user_id = dy.String(description="The user.")


class _PoiId(Table):
    poi_id = dy.String(description="The place.")


class _Profile(Table):
    time = _build_distribution_column("Shares of visits on weekday am, weekday pm, weekend am and weekend pm")
    season = _build_distribution_column("Shares of visits in spring, summer, autumn and winter")
    temperature = _build_distribution_column("Shares of visits when cold, cool, warm and hot")
    sky = _build_distribution_column("Shares of visits when sunny, cloudy, rainy, snowy and foggy")
    topics = _build_distribution_column("Share of each topic in the tags")


class UserFeatures(_UserId, _Profile):
    """Each user's distributions over visit contexts and tag topics."""


class PoiFeatures(_PoiId, _Profile):
    """Each place's distributions over visit contexts and tag topics."""


class UserSimilarities(Table):
    """Each user's most similar users."""

    user_id = dy.String(description="The user.")
    similar_user_id = dy.String(description="One of their nearest neighbours.")
    similarity = dy.Float32(description="The similarity, from 0 to 1.")


class PoiSimilarities(Table):
    """Each place's most similar places, by context, topics and distance."""

    poi_id = dy.String(description="The place.")
    similar_poi_id = dy.String(description="One of its nearest neighbours.")
    similarity = dy.Float32(description="The similarity, from 0 to 1.")
