import pytest

from twostack.live.compiled import pace


@pytest.fixture(autouse=True)
def _no_stream_is_busy_yet(monkeypatch):
    monkeypatch.setattr(pace, "_bursts", {})
