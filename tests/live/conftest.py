import pytest


@pytest.fixture(params=[False, True], ids=["Python", "compiled"])
def jit(request):
    """Both values of the argument. With True, short blocks compile too."""
    if request.param:
        request.getfixturevalue("compiled")
    return request.param
