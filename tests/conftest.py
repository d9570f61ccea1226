import os

import pytest

from sweepkit.system.privacy import switch_off_telemetry

switch_off_telemetry()
os.environ["HF_HUB_OFFLINE"] = "1"
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """A new MLflow store takes seconds to make, so it is made once and copied."""
    from sweepkit.tracking import store

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SWEEPKIT_HOME", str(tmp_path_factory.mktemp("store")))
        store.connect()
        return store.default_file()


@pytest.fixture(scope="session", autouse=True)
def session_home(tmp_path_factory):
    """For fixtures that outlive a test, so that nothing ever reaches the user's own folder."""
    os.environ["SWEEPKIT_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SWEEPKIT_HOME", str(path))
    return path


@pytest.fixture
def tracked_home(home, empty_store):
    (home / empty_store.name).write_bytes(empty_store.read_bytes())
    return home


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    from tests.support import write_photos

    return write_photos(tmp_path_factory.mktemp("data") / "photos")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
