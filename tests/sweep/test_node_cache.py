import pytest
from filelock import FileLock

from sweepkit.cluster import node_cache
from sweepkit.cluster.shared import SharedStorage, sha256
from sweepkit.errors import StorageError

KILOBYTE = 1e-6


@pytest.fixture
def shared(tmp_path):
    return SharedStorage(str(tmp_path / "shared"))


@pytest.fixture
def publish(shared, tmp_path):
    def publish(letter):
        (tmp_path / letter).write_text(letter * 1000)
        return shared.publish({"shard": tmp_path / letter})

    return publish


def end_worker():
    while node_cache._held:
        node_cache._held.popitem()[1].release()


def test_a_file_is_fetched_once_and_again_if_it_is_damaged(shared, publish):
    key = publish("a")
    copy = node_cache.fetch(shared, key, "first", None) / "shard"
    fetched = copy.stat().st_ino
    node_cache.fetch(shared, key, "second", None)
    assert copy.stat().st_ino == fetched
    copy.write_text("b" * 1000)
    node_cache.fetch(shared, key, "third", None)
    assert copy.read_text() == "a" * 1000


def test_damage_in_the_storage_is_an_error_that_the_next_run_repairs(shared, publish, tmp_path):
    key = publish("a")
    shared.write(f"files/{sha256(tmp_path / 'a')}", b"b" * 1000)
    with pytest.raises(StorageError, match="shard was damaged"):
        node_cache.fetch(shared, key, "first", None)
    assert (node_cache.fetch(shared, publish("a"), "next", None) / "shard").read_text()[0] == "a"


def test_the_least_recently_used_files_give_way_unless_they_are_being_read(shared, publish):
    a, b = (node_cache.fetch(shared, publish(name), "run", 2.5 * KILOBYTE) for name in "ab")
    with pytest.raises(StorageError, match=r"cache\.node_gigabytes"):
        node_cache.fetch(shared, publish("c"), "run", 2.5 * KILOBYTE)
    end_worker()
    node_cache.fetch(shared, publish("a"), "later", 2.5 * KILOBYTE)
    c = node_cache.fetch(shared, publish("c"), "later", 2.5 * KILOBYTE)
    assert [folder.exists() for folder in (a, b, c)] == [True, False, True]


def test_a_worker_clears_only_its_own_checkpoints_and_those_of_the_dead(home):
    (node_cache.empty_folder() / "last.safetensors").touch()
    alive, dead, unknown = "a" * 32, "d" * 32, "0" * 32
    for name in (alive, dead, unknown, "thesis"):
        (home / "work" / name).mkdir()
        (home / "work" / name / "last.safetensors").touch()
    (home / "work" / f"{dead}.lock").touch()
    with FileLock(home / "work" / f"{alive}.lock"):
        own = node_cache.empty_folder()
    assert list(own.iterdir()) == []
    assert {path.name for path in home.glob("work/*/")} == {alive, unknown, "thesis", own.name}


def test_the_users_own_files_neither_count_nor_give_way(home, shared, publish):
    (own := home / "node" / "app" / "files" / "index.js").parent.mkdir(parents=True)
    own.write_text("x" * 5000)
    node_cache.fetch(shared, publish("a"), "run", 2.5 * KILOBYTE)
    assert own.exists()
