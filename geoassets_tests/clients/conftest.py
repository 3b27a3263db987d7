import pytest

from geoassets.clients import http, rate_limit


class FakeClock:
    """A replacement for the `time` module in which only `sleep` advances the time."""

    def __init__(self):
        self.now, self.sleeps = 1e9, []

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        self.sleeps.append(seconds)
        self.now += seconds


@pytest.fixture
def fake_clock(monkeypatch):
    fake_clock = FakeClock()
    for module in (http, rate_limit):
        monkeypatch.setattr(module, "time", fake_clock)
    return fake_clock
