import numpy as np
import polars as pl
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from geoassets.common.arrays import lists_to_matrix, matrix_to_lists
from geoassets.common.geo import compute_pairwise_km
from geoassets.config.features import SimilaritySettings
from geoassets.features.similarities import compute_poi_similarities, compute_user_similarities
from geoassets_tests.helpers import build_assets


def make_random_features(id_column, row_count):
    rng = np.random.default_rng(0)
    feature_groups = {
        name: matrix_to_lists(rng.dirichlet([0.5] * 4, row_count)) for name in ("time", "season", "temperature", "sky")
    }
    return pl.DataFrame(
        {
            id_column: [str(row) for row in range(row_count)],
            **feature_groups,
            "topics": pl.Series([None] * row_count, dtype=pl.List(pl.Float32)),
        }
    )


def sum_feature_group_cosines(features):
    weather = np.hstack([lists_to_matrix(features["temperature"]), lists_to_matrix(features["sky"])])
    return sum(
        map(cosine_similarity, (weather, lists_to_matrix(features["season"]), lists_to_matrix(features["time"])))
    )


def get_top_similarities(similarity, neighbour_count):
    np.fill_diagonal(similarity, 0)
    return -np.sort(-similarity, axis=1)[:, :neighbour_count]


def test_visit_contexts_derive_from_date_hemisphere_and_weather(tmp_path):
    (tmp_path / "pois.csv").write_text("name,lat,lon\na,-37.8,144.9\n")
    (tmp_path / "visits.csv").write_text(
        "user,poi,time\nu,a,2020-01-04 11:50\nu,a,2020-07-06 12:00\nu,a,2020-10-01 09:00\n"
    )
    (tmp_path / "weather.csv").write_text(
        "time,temp,sky\n2020-01-04 12:00,25,clear\n2020-01-04 03:00,9,fog\n2020-07-06,4.9,rain\n"
    )
    assert build_assets(tmp_path, "visit_contexts").visit_contexts.drop(
        "visit_id", "user_id", "poi_id", "tags"
    ).rows() == [
        ("weekend", "am", "summer", "hot", "sunny"),
        ("weekday", "pm", "winter", "cold", "rainy"),
        ("weekday", "am", "spring", None, None),
    ]


def test_january_is_summer_in_melbourne(shared):
    city = build_assets(shared / "cities/melbourne", "visit_contexts")
    in_january = city.visits["has_valid_date"] & (city.visits["visited_at"].dt.month() == 1)
    assert set(city.visit_contexts.filter(in_january)["season"]) == {"summer"}


def test_visit_tags_are_per_visit_and_exclude_camera_tags(tmp_path):
    (tmp_path / "pois.csv").write_text("name,lat,lon\na,1,2\n")
    rows = [
        "2020-01-01 10:00,sea;Canon EOS 5D",
        "2020-01-01 11:00,sea;東京;uploaded:by=app;50mm",
        "2020-02-01 10:00,snow",
        ",old",
    ]
    (tmp_path / "photos.csv").write_text("user,lat,lon,time,tags\n" + "".join(f"u,1,2,{row}\n" for row in rows))
    assert build_assets(tmp_path, "visit_contexts").visit_contexts["tags"].to_list() == [
        ["old"],
        ["sea", "東京"],
        ["snow"],
    ]


def test_similarity_is_mean_over_non_null_feature_groups():
    features, settings = make_random_features("poi_id", 40), SimilaritySettings(neighbours=5)
    pois = features.select("poi_id", lat=pl.int_range(40) / 500, lon=0.0)
    expected = (
        sum_feature_group_cosines(features)
        + 1 / (1 + compute_pairwise_km(pois["lat"].to_numpy(), pois["lon"].to_numpy()))
    ) / 4
    assert compute_poi_similarities(features, pois, settings)["similarity"].to_list() == pytest.approx(
        get_top_similarities(expected, 5).ravel(), abs=1e-5
    )
    user_similarities = compute_user_similarities(features.rename({"poi_id": "user_id"}), settings)
    assert user_similarities["similarity"].to_list() == pytest.approx(
        get_top_similarities(sum_feature_group_cosines(features) / 3, 5).ravel(), abs=1e-5
    )


def test_approximate_user_neighbours_are_close_to_exact():
    features = make_random_features("user_id", 4000)
    actual = compute_user_similarities(features, SimilaritySettings())["similarity"]
    assert len(actual) == 40_000
    assert actual.mean() > 0.995 * get_top_similarities(sum_feature_group_cosines(features) / 3, 10).mean()


def test_approximate_poi_neighbours_are_close_to_exact():
    features = make_random_features("poi_id", 4000)
    lat, lon = np.random.default_rng(0).random((2, 4000)) / 5
    actual = compute_poi_similarities(features, features.select("poi_id", lat=lat, lon=lon), SimilaritySettings())
    assert actual.select("poi_id", "similar_poi_id").n_unique() == 40_000
    expected = get_top_similarities(
        (sum_feature_group_cosines(features) + 1 / (1 + compute_pairwise_km(lat, lon))) / 4, 10
    )
    assert 0.995 * expected.mean() < actual["similarity"].mean() < expected.mean() + 1e-6
