import pytest


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    return tmp_path_factory.mktemp("prefix")
