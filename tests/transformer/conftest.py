import pytest
from helpers import languages, quick


@pytest.fixture(scope="session")
def accurate(tiny, own_cache):
    return quick(languages("en", "de"), preset="accurate", model__transformer=tiny)
