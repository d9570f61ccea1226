"""Real servers and nodes. They start only inside ./isolated, as `make test-cluster` runs them."""

import os

import pytest

from tests.cluster.machines import Cluster, Servers

collect_ignore_glob = [] if os.environ.get("SWEEPKIT_ISOLATED") else ["test_*.py"]


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    return Servers(tmp_path_factory.mktemp("servers"))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, servers):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), servers.settings)
    servers.wait()
    return cluster


@pytest.fixture
def signs():
    """A new folder that every node sees."""
    return Cluster.common_folder()


@pytest.fixture
def driver(cluster, monkeypatch):
    """Commands run as on the head."""
    for name, value in cluster.settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
