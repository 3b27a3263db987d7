"""Settings of the recommendation models."""

from typing import Literal

from pydantic import Field

from geoassets.config.section import Section


class FactorSettings(Section):
    """Settings shared by all latent factor models."""

    key = "factors"
    shorthand = "dimensions"

    dimensions: int = Field(32, ge=1, le=512, description="The dimension of each user's and place's factor vector.")


class CnnmfWeights(Section):
    """The weights of CNNMF's objective (equation 10). Unset weights are tuned on a validation split."""

    key = "cnnmf"
    paper = {"similarity_weight": 0.01, "regularization": 0.1, "picture_weight": 0.001}

    similarity_weight: float | None = Field(
        None, ge=0, description="λ1, the weight of the penalty on factor differences between similar users or places."
    )
    regularization: float | None = Field(None, gt=0, description="λ2, the L2 regularization weight of all factors.")
    picture_weight: float | None = Field(
        None,
        ge=0,
        description="λ3, the weight of the penalty on the difference between a place's factors and those predicted "
        "from its pictures.",
    )
    confidence: float | None = Field(None, gt=0, description="γ of equation 6, the confidence weight of a visit.")


class ColdStartSettings(Section):
    """The model that predicts a place's factors from its content features."""

    key = "cold_start"
    paper = {"head": "network"}

    head: Literal["kernel", "network"] = Field(
        "kernel",
        description="kernel is kernel ridge regression on pictures, position, category and tags; network is a neural "
        "network trained on pictures.",
    )
    epochs: int = Field(60, ge=1, description="The number of training epochs of the network head.")


class ServingSettings(Section):
    """The choice of recommendation model."""

    key = "recommendations"
    paper = {"method": "cnnmf"}

    method: Literal["default", "cnnmf", "popularity"] = Field("default", description="The model that is served.")


class RecommendationListSettings(Section):
    """The published recommendation lists."""

    key = "lists"

    length: int = Field(20, ge=1, le=200, description="The maximum number of places recommended to a user.")
