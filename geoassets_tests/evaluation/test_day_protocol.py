import polars as pl
import pytest

import geoassets
from geoassets.evaluation.days import DayProtocol
from geoassets_tests.helpers import run_cli, run_query


def test_day_score_is_share_of_visitor_pois_in_plan(data_directory):
    result = run_cli("benchmark", "harbour", "--protocol=day", "--data", data_directory)
    assert "days of eight hours" in result.out
    expected_sql = """
        SELECT method, avg(share) FROM (
            SELECT method, avg(list_contains(planned, poi_id)::INT) AS share
            FROM benchmark_day_scores JOIN (SELECT DISTINCT city, user_id, poi_id FROM visits) USING (city, user_id)
            JOIN users USING (city, user_id)
            WHERE poi_id != planned[1] AND user_kind = 'visitor' AND places >= 4 GROUP BY method, user_id
        ) GROUP BY method"""
    leaderboard = dict(run_query(data_directory, "SELECT method, value FROM leaderboard WHERE protocol = 'day'"))
    assert leaderboard == pytest.approx(dict(run_query(data_directory, expected_sql)))
    assert set(leaderboard) == {"greedy", "most_visitors", "default_anonymous", "default"}


def test_folds_do_not_leak_held_out_visitors(published):
    protocol = DayProtocol.from_city(geoassets.open(published).city("harbour")._published)
    folds = list(protocol._generate_folds({}))
    assert sorted(pl.concat(held_out for _, held_out in folds)["user_id"]) == sorted(protocol.visitors["user_id"])
    for service, held_out in folds:
        pairs = protocol.visits.select("user_id", "poi_id").unique().join(held_out, on="user_id", how="anti")
        assert service.city.visitor_statistics["people"].sum() == pairs.height
        assert not set(service.planners.trips.user_ids) & set(held_out["user_id"])
