"""Place content: the attributes that do not depend on visits: position, category, tags and pictures."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from geoassets.common.arrays import lists_to_matrix, normalise_rows
from geoassets.common.encoding import encode_strings, find_string_indices
from geoassets.common.geo import to_cartesian_km
from geoassets.common.output import StepOutput
from geoassets.maps.kinds import infer_kind

ContentVectors = Mapping[str, Any]
"""A dense or sparse matrix with one row per place, for each content type: pictures, category and tags."""


@dataclass(frozen=True)
class PlaceContent:
    """The attributes and picture features of a set of places."""

    places: pl.DataFrame
    """A row per place: lat, lon, category, kind and tags."""
    picture_features: np.ndarray
    """A row of features per picture."""
    picture_place_indices: np.ndarray
    """Each picture's row in `places`."""
    picture_user_ids: pl.Series
    """The `user_id` of each picture."""
    pretrained_layers: Mapping[str, np.ndarray]
    """The pretrained weights of the image network's layers after the one that outputs the features, if any."""

    @classmethod
    def from_tables(cls, pois: pl.DataFrame, picture_features: StepOutput | None) -> "PlaceContent":
        """Return the content of the places in `pois`.

        For the `pois` table, `kind` is derived from `category` alone, because no model reads place names. For the
        `new_pois` table, which has no `source` column, the `kind` column is kept.
        """
        tags, kind = pl.col("tags"), pl.col("kind")
        if "source" in pois:  # The tags of a place that was clustered from photos would leak its visits.
            tags = pl.when(pl.col("source") == "discovered").then([]).otherwise("tags")
        if "source" in pois or "kind" not in pois:
            kind_by_category = {category: infer_kind(category) for category in pois["category"].drop_nulls().unique()}
            kind = pl.col("category").replace_strict(kind_by_category, default=None, return_dtype=pl.String)
        places = pois.select("lat", "lon", pl.col("category").str.to_lowercase(), kind=kind, tags=tags)
        if picture_features is None:
            return cls(places, np.zeros((0, 0), np.float32), np.zeros(0, np.int32), pl.Series(dtype=pl.String), {})
        feature_table = picture_features.table
        place_indices = find_string_indices(feature_table["poi_id"], pois["poi_id"])
        return cls(
            places,
            lists_to_matrix(feature_table["features"]),
            place_indices,
            feature_table["user_id"],
            picture_features.arrays,
        )

    @cached_property
    def points(self) -> np.ndarray:
        """The Cartesian coordinates in km, as places × 3; NaN where the position is unknown."""
        return to_cartesian_km(self.places["lat"].to_numpy(), self.places["lon"].to_numpy())

    @cached_property
    def category_codes(self) -> np.ndarray:
        """The integer code of each place's category."""
        return encode_strings(self.places["category"].fill_null(""))[0]

    @cached_property
    def has_pictures(self) -> np.ndarray:
        """Whether each place has at least one picture."""
        return np.bincount(self.picture_place_indices, minlength=self.places.height) > 0

    def average_per_place(self, values: np.ndarray) -> np.ndarray:
        """Return each place's mean of `values`, which has one row per picture; zero for a place without pictures."""
        weights = 1 / np.bincount(self.picture_place_indices, minlength=1)[self.picture_place_indices]
        entries = (self.picture_place_indices, np.arange(len(values)))
        means: np.ndarray = sparse.csr_matrix((weights, entries), shape=(self.places.height, len(values))) @ values
        return means.astype(np.float32)

    @cached_property
    def picture_means(self) -> np.ndarray:
        """Each place's mean of its L2-normalised picture features."""
        return self.average_per_place(normalise_rows(self.picture_features))

    def compute_centred_picture_means(self, reference: "PlaceContent") -> np.ndarray:
        """Return `picture_means` centred and scaled by the mean and RMS norm of the training set `reference`."""
        if not (reference.has_pictures.any() and self.has_pictures.any()):
            return np.zeros((self.places.height, reference.picture_means.shape[1]), dtype=np.float32)
        reference_means = reference.picture_means[reference.has_pictures]
        centred = (self.picture_means - reference_means.mean(axis=0)) * self.has_pictures[:, None]
        return centred / max(reference_means.var(axis=0).sum() ** 0.5, 1e-6)

    def select_places(self, rows: np.ndarray) -> "PlaceContent":
        """Return the content of the places at `rows`, which must be in ascending order."""
        is_selected = np.isin(self.picture_place_indices, rows)
        pictures = (
            self.picture_features[is_selected],
            np.searchsorted(rows, self.picture_place_indices[is_selected]),
            self.picture_user_ids.filter(is_selected),
        )
        return PlaceContent(self.places[rows], *pictures, self.pretrained_layers)

    @cached_property
    def tokens(self) -> dict[str, pl.Series]:
        """Each place's category tokens and tags. The kind is a category token, so a gallery partly matches a museum."""
        category = pl.concat_list("category", "kind:" + pl.col("kind")).list.drop_nulls()
        return self.places.select(category, pl.col("tags").list.unique(maintain_order=True)).to_dict()

    def compute_vectors(self, reference: "PlaceContent") -> ContentVectors:
        """Return a matrix with one row per place for each of pictures, category and tags.

        The dot product of a row with a row of `reference` is the similarity of the two places.
        """
        token_vectors = {
            name: _encode_tokens(token_lists, reference.tokens[name]) for name, token_lists in self.tokens.items()
        }
        return {"pictures": self.compute_centred_picture_means(reference), **token_vectors}


def compute_content_similarities(
    vectors: ContentVectors, other_vectors: ContentVectors, rows: np.ndarray | slice = slice(None)
) -> dict[str, np.ndarray]:
    """Return, per content type, the similarities of the `rows` of `vectors` to all rows of `other_vectors`."""
    products = {content_type: matrix[rows] @ other_vectors[content_type].T for content_type, matrix in vectors.items()}
    return {
        content_type: matrix.toarray() if sparse.issparse(matrix) else matrix
        for content_type, matrix in products.items()
    }


def _encode_tokens(token_lists: pl.Series, reference_lists: pl.Series) -> sparse.csr_matrix:
    """Return a bag-of-words row per token list, over the vocabulary of `reference_lists`."""
    vocabulary = reference_lists.explode().drop_nulls().unique().sort()
    lengths = token_lists.list.len().to_numpy()
    rows = np.repeat(np.arange(len(token_lists)), lengths)
    columns = find_string_indices(token_lists.explode().drop_nulls(), vocabulary)
    weights = (np.maximum(lengths, 1) ** -0.5).astype(np.float32)[rows]
    return sparse.csr_matrix(
        (weights[columns >= 0], (rows[columns >= 0], columns[columns >= 0])), (len(token_lists), len(vocabulary))
    )
