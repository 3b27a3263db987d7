"""Dagster's history must not show a place that was withheld later."""

import pytest

from geoassets.assets.graph import STEPS
from geoassets.defs.namespace import Namespace
from geoassets.defs.run_retention import sync_city_partitions
from geoassets.pipeline.step import select_with_ancestors
from geoassets_tests.helpers import add_small_city, append_text
from geoassets_tests.storage.test_erasure import find_files_containing


@pytest.fixture
def data_directory(tmp_path):
    return tmp_path


def test_history_is_erased_only_when_public_place_becomes_withheld(data_directory, ui):
    def is_in_history(text):
        return any("dagster/" in name for name in find_files_containing(data_directory, text))

    directory = add_small_city(data_directory, "town")
    header, *rows = (directory / "pois.csv").read_text().splitlines(True)
    # The first row is previewed, and the check `no_outlier` names a distant place.
    (directory / "pois.csv").write_text("".join([header, "0,Marker Cottage,museum,10,10\n", *rows]))
    (directory / "place_edits.csv").write_text("poi_id,hidden\n2,true\n")
    sync_city_partitions(ui.instance, Namespace(data_directory), None)
    assets = [step.name for step in select_with_ancestors(STEPS, ["pois"])]
    assert ui.materialize("town", *assets).success
    append_text(directory / "pois.csv", "98,Annex,museum,10,10\n99,Garden,park,10,10\n")
    append_text(directory / "place_edits.csv", "99,true\n")
    # The first run stays, since it has the latest event of `excluded_users`.
    assets.remove("excluded_users")
    assert ui.materialize("town", *assets).success
    assert not (data_directory / ".geoassets/cities/town/erased_at.json").exists()
    assert is_in_history("Marker Cottage")
    append_text(directory / "place_edits.csv", "0,true\n")
    assert ui.materialize("town", *assets).success
    assert ui.instance.get_runs_count() == 2
    assert not is_in_history("Marker Cottage")
    assert is_in_history("Annex")
