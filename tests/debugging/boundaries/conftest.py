from contextlib import contextmanager

import pytest

import spa_jupyter as spa


@pytest.fixture
def fails(session):
    """`with fails() as run:` is a debug block that an error of Spark's or Python's must end."""

    @contextmanager
    def block(**options):
        with pytest.raises(Exception) as raised, spa.debug(session, **options) as run:
            yield run
        assert not isinstance(raised.value, spa.SpaError), raised.value
        assert run.failures, raised.value

    return block
