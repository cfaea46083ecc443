import pytest

import spa_jupyter as spa


@pytest.fixture(autouse=True)
def default_settings_afterwards():
    yield
    spa.configure()
