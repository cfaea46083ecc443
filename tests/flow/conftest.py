import pytest


@pytest.fixture(params=["spark", "connect"])
def session(request):
    return request.getfixturevalue(request.param)
