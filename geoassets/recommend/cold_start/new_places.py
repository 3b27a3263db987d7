"""Estimation of the latent factors of `new_pois` with a head: a regression from content to factors."""

import numpy as np
import polars as pl

from geoassets.common.arrays import extract_prefixed_arrays, find_top_column_indices, matrix_to_lists
from geoassets.common.output import StepOutput
from geoassets.recommend.cold_start.kernel_head import predict_kernel_head
from geoassets.recommend.cold_start.network_head import predict_network_head
from geoassets.recommend.content import PlaceContent, compute_content_similarities
from geoassets.recommend.ranker.distances import compute_proximity, compute_typical_distance_km, scale_points
from geoassets.schemas.recommend import NewPoiFactors

_SIMILAR_PLACE_COUNT = 3
_MAX_PAIRS_PER_BATCH = 2_000_000


def estimate_new_poi_factors(
    new_pois: pl.DataFrame,
    new_picture_features: StepOutput,
    pois: pl.DataFrame,
    known_picture_features: StepOutput,
    cnn_models: StepOutput,
) -> pl.DataFrame:
    """Return the `new_poi_factors` table: each new place's estimated factors and the most similar of `pois`."""
    if new_pois.is_empty() or not cnn_models.arrays:
        return NewPoiFactors.create_empty_frame()
    new_content, known_content = (
        PlaceContent.from_tables(new_pois, new_picture_features),
        PlaceContent.from_tables(pois, known_picture_features),
    )
    head_arrays = extract_prefixed_arrays(cnn_models.arrays, "head")
    has_content: dict[str, pl.Expr | pl.Series] = {
        "pictures": pl.Series(new_content.has_pictures),
        "position": pl.col("lat").is_not_null(),
        "category": pl.col("category").is_not_null(),
        "tags": pl.col("tags").list.len() > 0,
    }
    return new_pois.select(
        "poi_id",
        factors=matrix_to_lists(
            predict_kernel_head(head_arrays, new_content, known_content)
            if "rows" in head_arrays
            else predict_network_head(head_arrays, new_content)
        ),
        estimated_from=pl.concat_list(
            pl.when(is_present).then(pl.lit(content_type)) for content_type, is_present in has_content.items()
        ).list.drop_nulls(),
        resembles=pl.Series(
            [pois["poi_id"].gather(rows).to_list() for rows in _find_most_similar_places(new_content, known_content)]
        ),
    )


def _find_most_similar_places(new_content: PlaceContent, known_content: PlaceContent) -> np.ndarray:
    vectors, known_vectors = new_content.compute_vectors(known_content), known_content.compute_vectors(known_content)
    new_poi_count = new_content.places.height
    typical_km = compute_typical_distance_km(known_content.points, np.ones(known_content.places.height))
    points, known_points = (
        scale_points(content.points, known_content.points, typical_km) for content in (new_content, known_content)
    )
    top_indices = []
    for rows in np.array_split(
        np.arange(new_poi_count),
        min(new_poi_count, 1 + new_poi_count * known_content.places.height // _MAX_PAIRS_PER_BATCH),
    ):
        content_similarities = compute_content_similarities(vectors, known_vectors, rows)
        proximity = compute_proximity(points[rows, None], known_points)
        top_indices.append(
            find_top_column_indices(
                sum(content_similarities.values()) + content_similarities["pictures"] + proximity / 2,
                _SIMILAR_PLACE_COUNT,
            )
        )
    return np.concatenate(top_indices)
