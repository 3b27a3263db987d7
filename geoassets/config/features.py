"""Settings of the topic model and of user and place similarity."""

from typing import Literal

from pydantic import Field

from geoassets.config.section import Section


class TopicModelSettings(Section):
    """The topic model of the tags."""

    key = "topics"
    shorthand = "count"

    count: int = Field(9, ge=1, le=200, description="The number of LDA topics.")


class SimilaritySettings(Section):
    """Similarity between users, and between places."""

    key = "similarity"
    paper = {"cosine": "joint"}

    neighbours: int = Field(10, ge=1, le=200, description="The number of nearest neighbours kept per user or place.")
    cosine: Literal["blocks", "joint"] = Field(
        "blocks",
        description="blocks averages one cosine similarity per feature group; joint computes a single one over all "
        "features.",
    )
