import pytest

from twostack.live.compiled import pace


@pytest.fixture(autouse=True)
def _no_stream_is_busy_yet(monkeypatch):
    """Windows stay in Python but for `dtype` and the `compiled` fixture, so that tests choose their kernels."""
    monkeypatch.setattr(pace, "UPDATE_WORTH", 1)
    monkeypatch.setattr(pace, "_bursts", {})
