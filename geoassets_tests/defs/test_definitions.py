import dagster as dg

from geoassets.assets.graph import STEPS
from geoassets.definitions import defs
from geoassets.itineraries.methods.markov import MarkovPath
from geoassets.recommend.methods.popularity import Popularity
from geoassets_tests.helpers import append_text, run_query, run_refresh


def test_assets_are_documented_and_named_as_their_tables():
    dg.Definitions.validate_loadable(defs)
    for step in STEPS:
        spec = defs.resolve_assets_def(step.name).specs_by_key[dg.AssetKey(step.name)]
        assert step.name == step.schema.get_table_name()
        assert spec.description
        assert all(column.description for column in spec.metadata["dagster/column_schema"].columns)


def test_training_and_evaluation_do_not_depend_on_new_pois():
    new_poi_dependents = {"new_pois"}
    for step in STEPS:
        if new_poi_dependents & set(step.upstream):
            new_poi_dependents.add(step.name)
    assert not [
        step.name
        for step in STEPS
        if step.name in new_poi_dependents and step.group in ("mining", "models", "evaluation")
    ]


def test_materializing_fresh_asset_reuses_result_and_data_version(ui):
    before = ui.get_latest_materialization("pois", "hills")
    result = ui.materialize("hills", "pois", "visits")
    after = ui.get_latest_materialization("pois", "hills")
    assert after.metadata["computed"].value is False
    assert after.metadata["dagster/row_count"].value > len(after.metadata["preview"].records) == 5
    assert after.tags["dagster/data_version"] == before.tags["dagster/data_version"]
    assert all(check.passed for check in result.get_asset_check_evaluations())
    assert "describe people" in ui.get_latest_materialization("visits", "hills").metadata["preview"].value
    assert ui.find_unsynced_assets("hills") == set()


def test_empty_asset_reports_missing_input(ui):
    assert ui.get_latest_materialization("new_pois", "hills").metadata["empty"].value == "It needs a new_pois file."


def test_metrics_asset_reports_served_method_and_depends_on_its_model(ui, data_directory):
    graph = defs.resolve_asset_graph()
    for metrics, model in (("recommendation_metrics", "recommender_models"), ("itinerary_metrics", "itinerary_models")):
        assert dg.AssetKey(model) in graph.get(dg.AssetKey(metrics)).parent_keys
    [(f1,)] = run_query(data_directory, "SELECT f1 FROM itinerary_metrics WHERE city = 'hills' AND method = 'default'")
    assert ui.get_latest_materialization("itinerary_metrics", "hills").metadata["default F1"] == dg.MetadataValue.float(
        f1
    )
    append_text(data_directory / "cities/hills/city.toml", '[recommendations]\nmethod = "cnnmf"')
    run_refresh(data_directory)
    [(ndcg,)] = run_query(data_directory, "SELECT value FROM leaderboard WHERE method = 'cnnmf'")
    metadata = ui.get_latest_materialization("recommendation_metrics", "hills").metadata
    assert metadata["cnnmf nDCG@10"] == dg.MetadataValue.float(ndcg)
    assert metadata["preview"].records[0].data["method"] == "cnnmf"


def test_benchmark_job_publishes_tables(data_directory, ui, monkeypatch):
    monkeypatch.setattr("geoassets.pipeline.benchmark.RECOMMENDERS", {"popularity": Popularity})
    monkeypatch.setattr("geoassets.pipeline.benchmark.PLANNERS", {"markov_path": MarkovPath})
    monkeypatch.setattr("geoassets.evaluation.benchmark.TOPIC_COUNTS", (2, 9))
    monkeypatch.setattr("geoassets.recommend.validation.tuning.MAX_TUNING_TRIALS", 1)
    assert ui.execute_request(dg.RunRequest(partition_key="hills"), "benchmark").success
    assert "plot" in ui.get_latest_materialization("benchmark_topics", "hills").metadata
    assert run_query(data_directory, "SELECT city, method FROM benchmark_itineraries") == [("hills", "markov_path")]
