"""A data directory of each released format loads completely, without manual migration."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from geoassets_tests.helpers import append_text, run_cli, run_query, run_refresh

PLUGIN_METHOD_FILTER = "method IN ('co_visits', 'near_and_popular')"


def extract_archive(format_version, directory):
    with tarfile.open(Path(__file__).with_name(f"format-{format_version}.tar.xz")) as archive:
        archive.extractall(directory, filter="tar")
    return directory


@pytest.fixture(params=[1, 2], ids="format-{}".format)
def archive_directory(request, tmp_path):
    return extract_archive(request.param, tmp_path)


def replay_commands(archive_directory, *command_names):
    """Rerun the archived commands in `command_names`; yield each JSON output with the one that the release printed."""
    for arguments, expected in json.loads((archive_directory / "answers.json").read_text()):
        if arguments[0] in command_names:
            result = run_cli(*arguments, "--data", archive_directory / "data")
            assert result.code == 0, result.err
            yield json.loads(result.out), expected


def run_benchmark(archive_directory, *methods):
    options = [f"--method={method}" for method in methods]
    result = run_cli(
        "benchmark", "hills", *options, "--protocol=warm", "--seeds=1", "--data", archive_directory / "data"
    )
    assert result.code == 0, result.err


def test_tables_and_routes_are_unchanged_without_refresh(archive_directory):
    for actual, expected in replay_commands(archive_directory, "sql"):
        assert actual == expected
    (plans_by_stops, expected), (plans_by_hours, _) = replay_commands(archive_directory, "plan")
    assert (plans_by_stops[0]["poi_ids"], plans_by_stops[0]["score"]) == (
        expected[0]["poi_ids"],
        pytest.approx(expected[0]["score"]),
    )
    assert 180 < plans_by_hours[0]["duration_minutes"] <= 240, (
        "only the duration is compared: stops and stays differ from the release"
    )


def test_format_1_recommendations_match_before_and_after_refresh(tmp_path):
    archive_directory = extract_archive(1, tmp_path)
    results_before = list(replay_commands(archive_directory, "recommend"))
    for actual, expected in results_before:
        assert len(actual) == len(expected)
        assert actual[0]["poi_id"] == expected[0]["poi_id"]
    run_refresh(archive_directory / "data", "harbour")
    rows_after, _ = next(replay_commands(archive_directory, "recommend"))
    existing_poi_scores = [
        [(row["poi_id"], row["score"]) for row in rows if not row["is_new"]]
        for rows in (results_before[0][0], rows_after)
    ]
    assert dict(existing_poi_scores[0]) == pytest.approx(dict(existing_poi_scores[1]), rel=1e-4)


def test_format_2_recommendations_and_plans_are_unchanged(tmp_path):
    for actual, expected in replay_commands(extract_archive(2, tmp_path), "recommend", "plan"):
        id_field = "poi_id" if "poi_id" in expected[0] else "poi_ids"
        assert [row[id_field] for row in actual] == [row[id_field] for row in expected]
        assert [row["score"] for row in actual] == pytest.approx([row["score"] for row in expected], rel=1e-4)


def test_format_1_models_are_upgraded_once_and_deleted_by_refresh(tmp_path, monkeypatch):
    archive_directory = extract_archive(1, tmp_path)
    expected_results = list(replay_commands(archive_directory, "recommend", "plan"))
    with monkeypatch.context() as patch:
        patch.delattr("geoassets.recommend.methods.two_stage.fit_ranker_stage")
        patch.delattr("geoassets.itineraries.methods.default.compute_trip_counts")
        assert list(replay_commands(archive_directory, "recommend", "plan")) == expected_results
    upgraded_paths = list(archive_directory.glob("data/.geoassets/cities/harbour/objects/*.format-2.safetensors"))
    assert len(upgraded_paths) == 2
    upgraded_paths[0].write_bytes(b"truncated")
    assert list(replay_commands(archive_directory, "recommend", "plan")) == expected_results
    run_refresh(archive_directory / "data", "harbour")
    assert not any(path.exists() for path in upgraded_paths)


def test_refresh_and_benchmark_preserve_poi_ids_and_plugin_scores(archive_directory):
    data_directory = archive_directory / "data"
    scores = [
        run_query(data_directory, f"FROM benchmark_{score_level}_scores WHERE {PLUGIN_METHOD_FILTER} ORDER BY ALL")
        for score_level in ("user", "query")
    ]
    fresh_directory = shutil.copytree(
        data_directory / "cities/hills", archive_directory / "fresh/cities/hills"
    ).parents[1]
    run_refresh(fresh_directory)
    run_refresh(data_directory)
    assert run_refresh(data_directory) == {"harbour": set(), "hills": set()}
    places_sql = "SELECT poi_id, lat, lon FROM pois WHERE city = 'hills' ORDER BY ALL"
    assert run_query(fresh_directory, places_sql) != run_query(data_directory, places_sql), (
        "POI ids must differ without the id history"
    )
    run_benchmark(archive_directory, "popularity")
    for actual, expected in replay_commands(archive_directory, "sql"):  # Ranks depend on the other benchmarked methods.
        assert [row | {"rank": 0} for row in actual] == [row | {"rank": 0} for row in expected]
    for score_level, expected in zip(("user", "query"), scores, strict=True):
        assert (
            run_query(data_directory, f"FROM benchmark_{score_level}_scores WHERE {PLUGIN_METHOD_FILTER} ORDER BY ALL")
            == expected
            != []
        )


def test_plugin_scores_are_unchanged_and_archived_on_data_change(archive_directory):
    data_directory = archive_directory / "data"
    scores_sql = f"SELECT method, value FROM leaderboard WHERE city = 'hills' AND {PLUGIN_METHOD_FILTER} ORDER BY ALL"
    expected = run_query(data_directory, scores_sql)
    run_benchmark(
        archive_directory,
        "popularity",
        f"{archive_directory}/my.py:CoVisits",
        f"{archive_directory}/my.py:NearAndPopular",
    )
    assert run_query(data_directory, scores_sql) == expected
    append_text(data_directory / "cities/hills/city.toml", "[visit_merging]\ngap_hours = 0")
    run_benchmark(archive_directory, "popularity")
    assert run_query(data_directory, scores_sql) == []
    archive_sql = (
        "SELECT method, value FROM benchmark_archive WHERE metric IN ('ndcg@10', 'f1', 'pairs_f1') ORDER BY ALL"
    )
    assert run_query(data_directory, archive_sql) == expected
