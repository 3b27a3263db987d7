"""Compare the built-in views and macros with the same results computed in polars."""

from datetime import date

import polars as pl
import pytest

import geoassets
from geoassets.common.geo import compute_distance_km
from geoassets_tests.helpers import create_city_directory, run_query, run_refresh


@pytest.fixture(scope="module")
def city(published):
    return geoassets.open(published).city("harbour")


@pytest.fixture(scope="module")
def resident_ids(city):
    times = [
        city.table("visits").select("user_id", time="visited_at"),
        city.table("photos").select("user_id", time="taken_at"),
    ]
    month_counts = (
        pl.concat(times).drop_nulls().group_by("user_id").agg(months=pl.col("time").dt.truncate("1mo").n_unique())
    )
    return month_counts.filter(pl.col("months") >= 3)["user_id"].implode()


def test_all_catalogue_entries_have_comments(published):
    for catalogue_function in ("duckdb_tables()", "duckdb_views()", "duckdb_columns()", "duckdb_functions()"):
        [(total_count, commented_count)] = run_query(
            published, f"SELECT count(*), count(nullif(comment, '')) FROM {catalogue_function} WHERE NOT internal"
        )
        assert total_count == commented_count > 0


def test_city_overview_counts(published, city):
    photo_row_count = len((published / "cities/harbour/photos.csv").read_text().splitlines()) - 1
    table_row_counts = [city.table(name).height for name in ("pois", "visits", "trajectories", "trajectory_stops")]
    matched_count = city.table("photo_pois").height + city.table("check_ins").height
    expected = (
        "harbour",
        "harbour",
        photo_row_count,
        photo_row_count - 2,
        matched_count,
        city.table("visits")["user_id"].n_unique(),
        *table_row_counts,
    )
    assert run_query(published, "FROM city_overview")[0] == expected


def test_top_places_filters_by_context_user_kind_and_date(published, city, resident_ids):
    visits = city.table("visits").join(city.table("visit_contexts").drop("user_id", "poi_id"), on="visit_id")
    filtered_visits = visits.filter(
        pl.col("user_id").is_in(resident_ids), pl.col("visited_at").dt.year() == 2022, season="summer", day_part="am"
    )
    actual = run_query(
        published,
        "SELECT poi_id, users, visits FROM top_places('harbour', in_season := 'Summer', in_day_part := 'am', "
        "who := 'resident', since := '2022-01-01', until := ?)",
        date(2022, 12, 31),
    )
    assert actual
    assert set(actual) == set(filtered_visits.group_by("poi_id").agg(pl.col("user_id").n_unique(), pl.len()).rows())
    rainy_visit_count = run_query(
        published,
        "SELECT sum(visits) FROM top_places('harbour', "
        "in_sky := 'rainy', in_temperature := 'cool', in_day_kind := 'weekday')",
    )
    assert rainy_visit_count == [(visits.filter(sky="rainy", temperature="cool", day_kind="weekday").height,)]


def test_flows_and_typical_stays(published, city, resident_ids):
    transitions = city.table("poi_transitions").filter(pl.col("trips") > 0).select("from_poi_id", "to_poi_id", "trips")
    assert set(run_query(published, "SELECT from_poi_id, to_poi_id, trips FROM flows('harbour')")) == set(
        transitions.rows()
    )
    stay_minutes = (pl.col("left_at") - pl.col("arrived_at")).dt.total_seconds() / 60
    stops = city.table("trajectory_stops").filter(stay_minutes > 0, ~pl.col("user_id").is_in(resident_ids))
    actual = dict(run_query(published, "SELECT poi_id, median_minutes FROM typical_stays('harbour', who := 'visitor')"))
    assert actual == pytest.approx(dict(stops.group_by("poi_id").agg(stay_minutes.median()).rows()), abs=0.051)


def test_similar_and_nearby_places(published, city):
    expected = city.table("poi_similarities").filter(poi_id="2")["similar_poi_id"].to_list()
    assert [row[0] for row in run_query(published, "FROM similar_places('harbour', ?)", "o'brien")] == expected
    places = pl.concat(city.table(name).select("poi_id", "lat", "lon") for name in ("pois", "new_pois"))
    nearby_places = (
        places.with_columns(km=compute_distance_km(places["lat"], places["lon"], 54.2, -4.6))
        .filter(pl.col("km") <= 0.8)
        .sort("km")
    )
    assert [row[1] for row in run_query(published, "FROM places_near(54.2, -4.6, within_km := 0.8)")] == nearby_places[
        "poi_id"
    ].to_list()
    assert run_query(published, "SELECT distance_km(NULL, 1, 2, 3)") == [(None,)]


def test_recommendations_audience_and_leaderboard(published, city):
    assert [
        name for (name,) in run_query(published, "SELECT name FROM recommendations_for('harbour', 'u001')")
    ] == city.recommend("u001", 20)["name"].to_list()
    ranked_user_ids = city.table("new_poi_recommendations").sort("score", "user_id", descending=[True, False])[
        "user_id"
    ]
    assert [
        user for (user,) in run_query(published, "SELECT user_id FROM audience('harbour', 'new-1')")
    ] == ranked_user_ids.to_list()
    leaderboard = run_query(
        published, "SELECT method, value FROM leaderboard WHERE city = 'harbour' AND metric = 'pairs_f1'"
    )
    assert (
        leaderboard
        == city.table("itinerary_metrics").sort("pairs_f1", descending=True).select("method", "pairs_f1").rows()
    )


@pytest.mark.parametrize(
    ("variant_call", "canonical_call"),
    [
        ("top_places(' Harbour')", "top_places('harbour')"),
        (
            "top_places('harbour', who := 'Visitors', in_season := 'fall')",
            "top_places('harbour', who := 'visitor', in_season := 'autumn')",
        ),
        ("flows('HARBOUR', who := 'residents')", "flows('harbour', who := 'resident')"),
    ],
)
def test_macro_arguments_are_normalised(published, variant_call, canonical_call):
    assert run_query(published, f"FROM {variant_call}") == run_query(published, f"FROM {canonical_call}") != []


@pytest.mark.parametrize(
    ("macro_call", "expected_message"),
    [
        *(
            (f"{macro}('harbor')", "harbour, hills")
            for macro in ("top_places", "flows", "typical_stays", "seasonality", "trends")
        ),
        *(
            (f"{macro}('harbour', who := 'tourist')", "visitor, resident")
            for macro in ("top_places", "flows", "trends")
        ),
        ("top_places('hills', in_sky := 'wet')", "sunny, cloudy, rainy"),
        ("top_places('harbour', in_season := 'monsoon', since := '2090-01-01')", "spring, summer"),
        ("trends('harbour', per := 'week')", "year, quarter, month"),
        ("similar_places('harbour', 'Atlantis')", "no place 'Atlantis'"),
        ("audience('harbour', 'Atlantis')", "no place 'Atlantis'"),
        ("recommendations_for('harbour', 'nobody')", "no user 'nobody'"),
    ],
)
def test_invalid_macro_argument_error_lists_choices(published, macro_call, expected_message):
    with pytest.raises(geoassets.UserError, match=expected_message):
        geoassets.open(published).sql(f"FROM {macro_call}")


def test_shares_use_active_users_and_date_only_photos_give_same_day_flows(tmp_path):
    """Use 10 active users in 2012 and 2 in 2013, half of whom visit the zoo. Ann's other photos match no POI."""
    directory, coordinates = (
        create_city_directory(tmp_path, "south"),
        {"zoo": "-33.8,151.2", "pier": "-33.9,151.2", None: "-33.7,151.0"},
    )
    (directory / "pois.csv").write_text(f"name,lat,lon\nzoo,{coordinates['zoo']}\npier,{coordinates['pier']}\n")
    photos = [(f"a{n}", "zoo" if n % 2 else None, "2012-01-05") for n in range(10)]
    photos += [("ann", "zoo", "2013-07-01"), ("ann", "pier", "2013-07-01"), ("bo", "pier", "2013-07-01")]
    photos += [("ann", None, "2013-08-01"), ("ann", None, "2013-11-01")]
    (directory / "photos.csv").write_text(
        "user_id,lat,lon,date\n"
        + "".join(f"{user},{coordinates[place_name]},{day}\n" for user, place_name, day in photos)
    )
    run_refresh(tmp_path)
    shares_sql = "SELECT period, users, active_users, share FROM {} WHERE name = 'zoo'"
    assert run_query(tmp_path, shares_sql.format("trends('south')")) == [
        (date(2012, 1, 1), 5, 10, 0.5),
        (date(2013, 1, 1), 1, 2, 0.5),
    ]
    assert run_query(tmp_path, shares_sql.format("trends('south', per := 'quarter', since := '2013-07-20')")) == [
        (date(2013, 7, 1), 1, 2, 0.5),
        (date(2013, 10, 1), 0, 1, 0),
    ]
    assert run_query(tmp_path, shares_sql.format("seasonality('south', per := 'season')")) == [
        ("spring", 0, 1, 0),
        ("summer", 5, 10, 0.5),
        ("winter", 1, 2, 0.5),
    ]
    assert run_query(tmp_path, shares_sql.format("seasonality('south', who := 'visitor')")) == [
        ("January", 5, 10, 0.5),
        ("July", 0, 1, 0),
    ]
    assert run_query(tmp_path, "SELECT user_id, months FROM users WHERE user_kind = 'resident'") == [("ann", 3)]
    assert run_query(tmp_path, "SELECT from_name, to_name, users, basis FROM flows('south')") == [
        ("pier", "zoo", 1, "same_day"),
        ("zoo", "pier", 1, "same_day"),
    ]
    places = geoassets.open(tmp_path).city("south").places()
    assert places[["people", "visitors", "residents"]].to_numpy().tolist() == [[6, 5, 1], [2, 1, 1]]
