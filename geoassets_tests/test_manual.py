"""Run the manual's commands, queries and programs against the demo data."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import duckdb
import pytest
import typer

from geoassets.cli import app
from geoassets.config.load import parse_settings
from geoassets_tests.helpers import ALL_ASSET_NAMES, require_dependency, run_cli, run_query

REPOSITORY_ROOT = Path(__file__).parents[1]
MANUAL_PAGES = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]
# These commands need a network, a server or user-supplied files. They are tested separately and only parsed here.
PARSE_ONLY_COMMANDS = {"ui", "serve", "flickr", "worker", "datasets", "extract", "pictures", "score"}


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    result = run_cli("demo", "--data", directory / "data")
    require_dependency("could not be downloaded" not in result.err, "weights from the Hugging Face hub")
    assert result.code == 0, result.err
    assert "are generated" in result.out
    return directory


def test_demo_populates_all_assets(demo_directory):
    assert [name for name in ALL_ASSET_NAMES if not run_query(demo_directory / "data", f"FROM {name} LIMIT 1")] == [
        "unused_edits"
    ]
    assert run_query(demo_directory / "data", "SELECT DISTINCT source FROM pois WHERE city = 'demo-hills'") == [
        ("discovered",)
    ]
    assert "is not the demo city for seed 1" in run_cli("demo", "--seed", 1, "--data", demo_directory / "data").err


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda page: page.name)
def test_page_examples_run_and_links_resolve(demo_directory, page, monkeypatch):
    monkeypatch.chdir(demo_directory)
    for program in find_code_blocks(page, "python"):
        name_match = re.match(r"# (\w+\.py)", program)
        script_path = demo_directory / (name_match[1] if name_match else "example.py")
        script_path.write_text(program)
        runpy.run_path(script_path)
    for settings in find_code_blocks(page, "toml"):
        parse_settings(tomllib.loads(settings))
    with duckdb.connect(
        shutil.copy(demo_directory / "data/geoassets.duckdb", demo_directory / "copy.duckdb")
    ) as connection:
        for statement in connection.extract_statements("".join(find_code_blocks(page, "sql"))):
            rows = connection.execute(statement).fetchall()
            assert rows or statement.type == duckdb.StatementType.CREATE, statement.query
    for line in re.findall(r"^(?:uv run )?geoassets (.*)", "".join(find_code_blocks(page, "sh")), re.MULTILINE):
        name, *arguments = shlex.split(line, comments=True)
        if name in PARSE_ONLY_COMMANDS or (name == "benchmark" and "demo-hills" not in arguments):
            typer.main.get_command(app).commands[name].make_context(name, arguments)
        else:
            result = run_cli(name, *arguments)
            assert result.code == 0, (line, result.err)
    for link_target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link_target).exists()


def test_reference_is_up_to_date():
    script_globals = runpy.run_path(REPOSITORY_ROOT / "docs/write_reference.py")
    assert script_globals["render_reference"]() == script_globals["OUTPUT_PATH"].read_text(), (
        "run docs/write_reference.py"
    )
