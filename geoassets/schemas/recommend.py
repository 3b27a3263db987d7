"""Schemas of recommendation models, ranked lists and metrics."""

import dataframely as dy

from geoassets.schemas.table import Table


class WmfFactors(Table):
    """The factors of plain weighted matrix factorization, with its regularization chosen on a validation split."""

    kind = dy.String(description="user or poi.")
    id = dy.String(description="The user's or place's id.")
    factors = dy.List(dy.Float32(), description="A user's score for a place is the dot product of their factors.")


class CnnmfFactors(WmfFactors):
    """The factors of equation 10 of the CNNMF paper, which also uses similarities and pictures."""


class CnnModels(Table):
    """The trained model that predicts a place's factors from its pictures, position, category and tags."""

    backbone = dy.String(description="The pretrained network.")
    weights_hash = dy.String(description="The hash of its weights.")
    head = dy.String(description="kernel or network.")
    places = dy.Int32(description="The number of visited places with pictures.")
    pictures = dy.Int32(description="The number of pictures of those places.")
    validation_loss = dy.Float64(description="Squared error on held-out places, divided by the factors' variance.")
    losses = dy.List(dy.Float32(), description="The validation loss after each search step or epoch.")


class RecommenderModels(Table):
    """The model that `recommendations` serves, with the settings that were chosen for the city."""

    method = dy.String(
        description="default; popularity if the data is too sparse to beat it; or the configured method."
    )
    penalty = dy.Float64(nullable=True, description="The ridge penalty of the softmax.")
    validation_ndcg = dy.Float64(
        nullable=True, description="Its nDCG@10 among its candidates, cross-validated over users."
    )
    popularity_ndcg = dy.Float64(nullable=True, description="The nDCG@10 of popularity on the same cases.")
    confidence = dy.Float64(description="CNNMF's γ.")
    similarity_weight = dy.Float64(description="CNNMF's λ1.")
    regularization = dy.Float64(description="CNNMF's λ2.")
    picture_weight = dy.Float64(description="CNNMF's λ3.")
    time_of_day_weight = dy.Float64(
        description="The exponent of a place's time-of-day lift; 0 if the data is insufficient."
    )
    day_kind_weight = dy.Float64(description="The exponent of a place's weekday or weekend lift.")
    season_weight = dy.Float64(description="The exponent of a place's seasonal lift.")
    sky_weight = dy.Float64(description="The exponent of a place's lift under the sky condition.")


class NewPoiFactors(Table):
    """The factors of each new place, estimated from its available attributes."""

    poi_id = dy.String(primary_key=True, description="The new place.")
    factors = dy.List(dy.Float32(), description="Comparable with those in cnnmf_factors.")
    estimated_from = dy.List(dy.String(), description="Which of pictures, position, category and tags it has.")
    resembles = dy.List(dy.String(), description="The ids of the most similar known places, most similar first.")


class Recommendations(Table):
    """For each user, the best places that they have not visited, new ones included."""

    user_id = dy.String(description="The user.")
    rank = dy.Int32(min=1, description="The rank in the user's list, from 1.")
    poi_id = dy.String(description="The place, in pois or new_pois.")
    score = dy.Float32(description="Under the default model, the probability that it is the user's next new place.")
    is_new = dy.Bool(description="Whether it is one of new_pois.")


class NewPoiRecommendations(Recommendations):
    """For each user, the top-ranked places among new_pois only."""


class RecommendationMetrics(Table):
    """Each method's accuracy at predicting the places that users visited later."""

    protocol = dy.String(
        description="warm: train on each user's first 80% of visits, and test on their later new places."
    )
    method = dy.String(description="The method.")
    metric = dy.String(description="ndcg, recall, map or paper_map.")
    n = dy.Int32(description="The cutoff: the length of the ranked list.")
    value = dy.Float64(description="The mean over the scored users.")
    standard_error = dy.Float64(nullable=True, description="The standard error of value.")
    users = dy.Int32(description="The number of scored users.")
