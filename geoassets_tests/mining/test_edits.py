import pytest

import geoassets
from geoassets.common.errors import UserError
from geoassets_tests.helpers import (
    add_small_city,
    append_text,
    build_assets,
    generate_photo_cluster,
    run_cli,
    run_query,
    run_refresh,
)


def test_metadata_edits_skip_retraining_and_unknown_ids_are_reported(data_directory):
    edits_csv = "POI ID;Name;Stay (minutes);Opening hours;merge into\n"
    edits_csv += "4;Old Mint;90;24/7;\nnew-1;Lamp Garden;;;\n77;Gone;;;\n5;;;;78"
    (data_directory / "cities/harbour/place_edits.csv").write_text(edits_csv)
    computed_assets = run_refresh(data_directory)["harbour"]
    assert not computed_assets & {"visits", "wmf_factors", "cnn_models", "recommender_models", "itinerary_models"}
    edited_poi_sql = "SELECT name, stay_minutes, opening_hours FROM pois WHERE city = 'harbour' AND poi_id = '4'"
    assert run_query(data_directory, edited_poi_sql) == [("Old Mint", 90, "24/7")]
    assert run_query(data_directory, "SELECT name FROM new_pois") == [("Lamp Garden",)]
    assert run_query(data_directory, "SELECT line FROM rejected_rows WHERE input = 'place_edits'") == [(4,), (5,)]
    assert "the city has no place 77" in " ".join(run_cli("status", "--data", data_directory).out.split())


def test_hidden_poi_keeps_visits_and_is_excluded_from_results(data_directory, tmp_path):
    [(hidden_id, name, visit_count)] = run_query(
        data_directory, "SELECT poi_id, name, visits FROM top_places('harbour') WHERE poi_id::INT > 3 LIMIT 1"
    )
    (data_directory / "cities/harbour/place_edits.csv").write_text(f"poi_id,hidden\n{hidden_id},Yes\nnew-1,x\n1,no")
    run_refresh(data_directory)
    assert run_query(
        data_directory, "SELECT count(*) FROM visits WHERE city = 'harbour' AND poi_id = ?", hidden_id
    ) == [(visit_count,)]
    for from_clause in (
        "recommendations WHERE city = 'harbour'",
        "new_poi_recommendations",
        "(SELECT unnest(poi_ids) AS poi_id FROM itineraries WHERE city = 'harbour')",
        "places_near(54.2, -4.6, within_km := 9)",
        "similar_places('harbour', '1')",
    ):
        assert not {(hidden_id,), ("new-1",)} & set(run_query(data_directory, f"SELECT poi_id FROM {from_clause}"))
    city = geoassets.open(data_directory).city("harbour")
    result_ids = [
        *city.recommend(n=99)["poi_id"],
        *(poi_id for day in city.plan_days("1", 4, new_places=True) for poi_id in day.poi_ids),
    ]
    assert len(set(result_ids)) == 14
    assert not {hidden_id, "new-1"} & set(result_ids)
    assert not any(name in names for names in city.recommend(visited=[hidden_id])["because"].to_list())
    assert run_cli("report", "harbour", "--out", tmp_path / "a.html", "--data", data_directory).code == 0
    assert name not in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize("city", ["harbour", "hills"])
def test_merge_deduplicates_users_and_is_reversible(data_directory, city):
    pois_sql = "SELECT poi_id, name, lat, lon FROM pois WHERE city = ? ORDER BY poi_id"
    totals_sql = (
        "SELECT count(DISTINCT user_id), sum(photo_count) FROM visits WHERE city = ? AND poi_id IN ('1', '2', '3')"
    )
    original_pois, (expected,) = run_query(data_directory, pois_sql, city), run_query(data_directory, totals_sql, city)
    edits_path = data_directory / f"cities/{city}/place_edits.csv"
    edits_path.write_text("poi_id,merge_into\n3,2\n2,1")
    run_refresh(data_directory, city)
    assert run_query(data_directory, pois_sql, city) == [row for row in original_pois if row[0] not in ("2", "3")]
    assert run_query(data_directory, "SELECT users, photos FROM top_places(?) WHERE poi_id = '1'", city) == [expected]
    assert not run_query(
        data_directory, "FROM trajectory_stops QUALIFY count(*) OVER (PARTITION BY city, trajectory_id, poi_id) > 1"
    )
    assert geoassets.open(data_directory).city(city).plan("3", stops=3).poi_ids[0] == "1"
    edits_path.unlink()
    run_refresh(data_directory, city)
    assert run_query(data_directory, pois_sql, city) == original_pois


def test_edit_of_discovered_poi_persists_after_new_photos(data_directory):
    city_directory = data_directory / "cities/hills"
    (city_directory / "place_edits.csv").write_text("poi_id,name\n8,Smallest")
    [(lat, lon)] = run_query(data_directory, "SELECT lat, lon FROM pois WHERE city = 'hills' AND poi_id = '8'")
    append_text(city_directory / "photos.csv", generate_photo_cluster(lat, lon))
    run_refresh(data_directory, "hills")
    assert run_query(data_directory, "SELECT poi_id, name FROM top_places('hills') LIMIT 1") == [("8", "Smallest")]


@pytest.mark.parametrize(
    ("edits_csv", "message"),
    [
        ("poi_id,hidden\n1,perhaps", "line 2.*hidden: expected true or false"),
        ("poi_id,merge_into\n1,2\n2,3\n3,1", "line 2.*forms a cycle"),
        ("poi_id,name\n1,A\n1,B", "line 3.*name of place 1 conflicts with an earlier row"),
        ("poi_id,name\n,A", "line 2.*poi_id is missing"),
        ("poi_id,opening_hours\n1,mornings", "line 2.*syntax"),
        ("name,hidden\nA,true", "no column for poi_id"),
    ],
)
def test_invalid_edit_is_rejected(tmp_path, edits_csv, message):
    (add_small_city(tmp_path, "town") / "place_edits.csv").write_text(edits_csv)
    with pytest.raises(UserError, match=message):
        build_assets(tmp_path / "cities/town", "place_edits")
