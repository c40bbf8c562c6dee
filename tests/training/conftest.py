import pytest


@pytest.fixture(autouse=True)
def own_cache(home):
    """Weights are cached in the home, so each test gets a home of its own."""
