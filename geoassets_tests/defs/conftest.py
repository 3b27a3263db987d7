import pytest

from geoassets.defs import automation
from geoassets.defs.instance import open_instance
from geoassets.storage.data_directory import DataDirectory
from geoassets_tests.defs.deployment import Deployment


@pytest.fixture
def no_debounce(monkeypatch):
    monkeypatch.setattr(automation, "TICK_SECONDS", 0)


@pytest.fixture
def ui(data_directory, monkeypatch, no_debounce):
    """Yield the deployment that `geoassets ui` runs."""
    from geoassets.definitions import defs

    monkeypatch.setenv("GEOASSETS_DATA", str(data_directory))
    with open_instance(DataDirectory.from_path(data_directory)) as instance:
        yield Deployment(defs, instance)
