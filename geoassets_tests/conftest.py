import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.pop("GEOASSETS_DATA", None)
# Without cached bytecode, each of the tests' subprocesses would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The hub's HTTP client passes this to epoll, which overflows at 24 days. Some machines set a higher timeout.
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 10)), 86_400))
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

from geoassets.demo.cities import write_city_with_pois, write_photo_only_city  # noqa: E402
from geoassets.demo.town import Town  # noqa: E402
from geoassets_tests.helpers import create_city_directory, require_dependency, run_mock_server, run_refresh  # noqa: E402

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    require_dependency(SHARED.is_dir(), "the real data in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def published(tmp_path_factory, worker_id):
    """A data directory with two generated cities, refreshed once for all workers. Tests must not modify it."""
    base_directory = tmp_path_factory.getbasetemp()
    data_directory = (base_directory if worker_id == "master" else base_directory.parent) / "published"
    with FileLock(f"{data_directory}.lock"):
        if not data_directory.exists():
            harbour_directory = create_city_directory(data_directory, "harbour")
            write_city_with_pois(harbour_directory, Town(1, 16, 160), with_pictures=False)
            lines = (harbour_directory / "pois.csv").read_text().splitlines()
            for row_index, name in enumerate(("<script>alert(1)</script>", "O'Brien", "=1+1"), 1):
                poi_id, _, other_columns = lines[row_index].split(",", 2)
                lines[row_index] = f"{poi_id},{name},{other_columns}"
            (harbour_directory / "pois.csv").write_text("\n".join(lines) + "\n")
            write_photo_only_city(create_city_directory(data_directory, "hills"), Town(2, 8, 60, centre=(-42.1, 146.4)))
            run_refresh(data_directory)
    return data_directory


@pytest.fixture(autouse=True)
def _recording_only_where_it_is_tested(request, monkeypatch):
    """Disable Dagster run recording, which takes as long as a small refresh, except in tests of it."""
    if request.path.parent.name != "defs" and not request.node.get_closest_marker("recorded"):
        monkeypatch.setattr("geoassets.defs.recorder.OutcomeRecorder.finish", lambda _: None)


@pytest.fixture
def data_directory(published, tmp_path):
    """A mutable copy of `published`."""
    return shutil.copytree(published, tmp_path / "data", symlinks=True)


@pytest.fixture
def server():
    with run_mock_server() as mock_server:
        yield mock_server


@pytest.fixture
def browser():
    require_dependency(shutil.which("chromium"), "Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
