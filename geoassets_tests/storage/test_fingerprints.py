import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import geoassets
from geoassets.assets.graph import STEPS
from geoassets.common import versions
from geoassets_tests.helpers import GEOASSETS_COMMAND, append_text, run_cli, run_query

REPOSITORY_ROOT = Path(geoassets.__file__).parents[1]


@pytest.fixture(scope="module")
def benchmarked_directory(published, tmp_path_factory):
    data_directory = shutil.copytree(published, tmp_path_factory.mktemp("benchmarked") / "data", symlinks=True)
    assert (
        run_cli(
            "benchmark", "hills", "--method=popularity", "--protocol=warm", "--seeds=1", "--data", data_directory
        ).code
        == 0
    )
    return data_directory


def get_staleness(data_directory, code_directory):
    """Return the reason for each directly stale asset and whether the benchmark is stale, with `code_directory`."""
    command = [*GEOASSETS_COMMAND, "status", "hills", "--json", "--data", data_directory]
    status = json.loads(subprocess.run(command, cwd=code_directory, capture_output=True, check=True).stdout)["hills"]
    stale_reasons = {name: reason for name, reason in status["stale"].items() if not reason.startswith("follows")}
    return stale_reasons, any("benchmark tables are outdated" in warning for warning in status["warnings"])


@pytest.mark.parametrize(
    ("module", "expected_stale_assets", "outdates_benchmark"),
    [
        ("common/errors.py", set(), False),
        ("pictures/faces.py", {"pictures", "new_poi_pictures"}, False),
        ("itineraries/plans/itinerary.py", {"itineraries", "day_plans"}, True),
        ("recommend/methods/vbpr.py", set(), True),
        ("itineraries/methods/perstour.py", {"itineraries", "day_plans"}, True),
        ("itineraries/training.py", {"poi_transitions", "itinerary_models"}, False),
        ("evaluation/protocols.py", set(), True),
    ],
)
def test_module_edit_invalidates_only_dependents(
    benchmarked_directory, tmp_path, module, expected_stale_assets, outdates_benchmark
):
    shutil.copytree(REPOSITORY_ROOT / "geoassets", tmp_path / "geoassets", ignore=shutil.ignore_patterns("*.nb?"))
    append_text(tmp_path / "geoassets" / module, "EDITED = True\n")
    assert get_staleness(benchmarked_directory, tmp_path) == (
        dict.fromkeys(expected_stale_assets, "its code changed"),
        outdates_benchmark,
    )


def test_comments_docstrings_and_formatting_invalidate_nothing(benchmarked_directory, tmp_path):
    shutil.copytree(REPOSITORY_ROOT / "geoassets", tmp_path / "geoassets", ignore=shutil.ignore_patterns("*.nb?"))
    for path in (tmp_path / "geoassets").glob("[acimr]*/**/*.py"):
        tree = ast.parse(path.read_text())
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                node.body.insert(0, ast.Expr(ast.Constant("An added docstring.")))
        path.write_text(f"# An added comment.\n{ast.unparse(tree)}\n")
    assert get_staleness(benchmarked_directory, tmp_path) == ({}, False)


def test_step_function_edit_invalidates_only_that_step(benchmarked_directory, tmp_path):
    shutil.copytree(REPOSITORY_ROOT / "geoassets", tmp_path / "geoassets", ignore=shutil.ignore_patterns("*.nb?"))
    path = tmp_path / "geoassets/assets/models.py"
    path.write_text(path.read_text().replace("return train_wmf(", "return None or train_wmf("))
    assert get_staleness(benchmarked_directory, tmp_path) == ({"wmf_factors": "its code changed"}, False)


def test_library_version_change_invalidates_dependents(benchmarked_directory, tmp_path):
    library = "scikit-learn" if sys.version_info >= (3, 14) else "gensim"
    (metadata_path := tmp_path / f"{library.replace('-', '_')}-99.dist-info/METADATA").parent.mkdir()
    metadata_path.write_text(f"Name: {library}\nVersion: 99\n")
    stale_reasons, is_benchmark_outdated = get_staleness(benchmarked_directory, tmp_path)
    assert stale_reasons["topics"] == f"the version of {library} changed"
    assert not stale_reasons.keys() & {"photos", "visits", "itinerary_models"}
    assert is_benchmark_outdated


def test_step_version_covers_function_imports():
    for step in STEPS:
        module = ast.parse(Path(sys.modules[step.function.__module__].__file__).read_text())
        [function] = [node for node in module.body if getattr(node, "name", "") == step.name]
        imported_modules = [node.module for node in ast.walk(function) if isinstance(node, ast.ImportFrom)]
        assert all(any(name.startswith(package) for name in step.imports) for package in imported_modules), step.name
        assert step._lines.stop > function.end_lineno
    assert "the version of torch" in versions.get_code_versions(["geoassets.pictures.features"])


@pytest.mark.parametrize(
    "from_clause", ["'notes/a.csv'", "read_csv('notes/*.csv')", "read_csv('notes/' || 'a' || chr(46) || 'csv')"]
)
def test_file_read_by_user_sql_is_tracked_as_input(data_directory, from_clause):
    for directory in ("sql", "notes"):
        (data_directory / directory).mkdir()
    (data_directory / "sql/notes.sql").write_text(
        f"CREATE TABLE notes AS FROM {from_clause}; COPY notes TO '{data_directory}/out.csv'"
    )
    for number in (1, 2):
        (data_directory / "notes/a.csv").write_text(f"note\n{number}\n")
        assert "Published" in run_cli("refresh", "--data", data_directory).out
        assert run_query(data_directory, "FROM notes") == [(number,)]
    assert "duckdb is up to date" in run_cli("refresh", "--data", data_directory).out
    (data_directory / "notes/b.csv").write_text("note\n3\n")
    run_cli("refresh", "--data", data_directory)
    assert len(run_query(data_directory, "FROM notes")) == (2 if "*" in from_clause else 1)


def test_sql_script_reruns_when_missing_file_appears(data_directory):
    (data_directory / "sql").mkdir()
    (data_directory / "sql/notes.sql").write_text("CREATE TABLE notes AS FROM 'notes.csv'")
    assert "sql/notes.sql was skipped" in run_cli("refresh", "--data", data_directory).err
    assert run_cli("status", "--data", data_directory).out.startswith("sql/notes.sql was skipped")
    (data_directory / "notes.csv").write_text("note\n1\n")
    assert run_cli("refresh", "--data", data_directory).err == ""
    assert run_query(data_directory, "FROM notes") == [(1,)]
