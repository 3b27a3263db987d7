"""Score the tags that distinguish each cluster of photos."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from geoassets.common.encoding import encode_strings
from geoassets.common.text_normalisation import normalise_tag
from geoassets.mining.tags import is_place_tag
from geoassets.privacy.counts import MIN_USER_COUNT

_MAX_SAMPLED_PHOTOS = 400_000
_MIN_LIFT = 3
"""A tag is distinctive if its `share` at a place is this multiple of the place's share of all tags."""
_STOP_WORDS = """
    red green blue yellow orange purple violet pink brown black white grey gray gold golden silver color colour colors
    colours colorful colourful blackandwhite blackwhite rouge vert bleu jaune rose noir blanc gris couleur couleurs
    noiretblanc rot grün blau gelb lila rosa braun schwarz weiß grau bunt schwarzweiß rojo verde azul amarillo negro
    blanco rosso blu giallo nero bianco vermelho preto branco europe europa asia asie asien africa afrique afrika
    america amérique amerika northamerica southamerica latinamerica southeastasia oceania australia antarctica
""".split()
"""Colours and continents."""


@dataclass(frozen=True)
class PlaceTags:
    """The tags of clustered photos, and their statistics per cluster."""

    photo_tags: pl.DataFrame
    """A row per photo and tag: `photo`, `place` (-1 for noise), `user`, `tag`, and the `key` common to its spellings.
    """

    @classmethod
    def from_photos(cls, photos: pl.LazyFrame, labels: np.ndarray) -> "PlaceTags":
        """Return the tags of an even sample of up to `_MAX_SAMPLED_PHOTOS` `photos`, whose clusters are `labels`."""
        stride = -(-len(labels) // _MAX_SAMPLED_PHOTOS)
        sample = photos.select("user_id", tag="tags").with_row_index("photo").gather_every(stride).collect()
        user_codes, user_ids = encode_strings(sample["user_id"])
        tag_occurrences = sample.select("photo", "tag", user=user_codes).explode("tag").drop_nulls("tag")
        tags = tag_occurrences.select(pl.col("tag").unique()).filter(is_place_tag(pl.col("tag")))
        tags = tags.filter(
            ~_keep_lowercase_alphanumerics(pl.col("tag")).is_in(
                _keep_lowercase_alphanumerics(pl.lit(user_ids)).implode()
            )
        )
        keys = pl.Series([normalise_tag(tag) for tag in tags["tag"]], dtype=pl.String)
        tags = tags.with_columns(key=keys).filter(~pl.col("key").is_in(list(map(normalise_tag, _STOP_WORDS))))
        return cls(tag_occurrences.join(tags, on="tag", maintain_order="left")).reassign_photos(labels)

    def reassign_photos(self, labels: np.ndarray) -> "PlaceTags":
        """Return a copy with each photo reassigned to its cluster in `labels`."""
        return PlaceTags(self.photo_tags.with_columns(place=labels[self.photo_tags["photo"].to_numpy()]))

    @cached_property
    def counts(self) -> pl.DataFrame:
        """A row per `place` and `key`, in descending order of `score`.

        `users` counts the tag's users at the place, `share` is `users` divided by its sum over all places, and
        `taggers` counts the place's users with any tag. A user counts once per place, so bulk tagging has no effect.
        """
        counts = self.photo_tags.group_by("place", "key").agg(users=pl.col("user").n_unique())
        expected_share = pl.col("users").sum().over("place") / pl.col("users").sum()
        # The city's name is common at every place, so it distinguishes none.
        min_share = (_MIN_LIFT * expected_share).clip(upper_bound=(1 + expected_share) / 2)
        return (
            counts.with_columns(share=pl.col("users") / pl.col("users").sum().over("key"))
            .with_columns(
                score=pl.col("users") * pl.col("share").pow(0.75), is_distinctive=pl.col("share") >= min_share
            )
            .filter(pl.col("place") >= 0)
            .join(self.photo_tags.group_by("place").agg(taggers=pl.col("user").n_unique()), on="place")
            .sort("score", "key", "place", descending=[True, False, False])
        )

    @cached_property
    def distinctive_counts(self) -> pl.DataFrame:
        """The rows of `counts` whose tag is over-represented at the place and has at least `MIN_USER_COUNT` users."""
        return self.counts.filter("is_distinctive", pl.col("users") >= MIN_USER_COUNT)

    @cached_property
    def citywide_keys(self) -> set[str]:
        """The keys of tags that many users apply throughout the city, such as its name."""
        user_counts = self.photo_tags.group_by("key").agg(pl.col("user").n_unique())
        widespread_keys = user_counts.filter(pl.col("user") >= 0.25 * self.photo_tags["user"].n_unique())["key"]
        return set(widespread_keys) - set(self.counts.filter(pl.col("share") >= 0.3)["key"])


def _keep_lowercase_alphanumerics(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.replace_all(r"[\W_]", "")
