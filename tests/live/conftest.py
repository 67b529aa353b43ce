import pytest

from twostack.live.compiled import pace


@pytest.fixture(autouse=True)
def _no_stream_is_busy_yet(monkeypatch):
    """Which path a test takes must not depend on the tests before it."""
    monkeypatch.setattr(pace, "_bursts", {})


@pytest.fixture(params=[False, True], ids=["Python", "compiled"])
def jit(request):
    """Both values of the argument. With True, short blocks compile too."""
    if request.param:
        request.getfixturevalue("compiled")
    return request.param
