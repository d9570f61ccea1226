import pytest


@pytest.fixture
def root(tmp_path):
    """An empty folder for data, with room beside it."""
    (tmp_path / "set").mkdir()
    return tmp_path / "set"
