import csv
import shutil

import numpy as np
import pytest

from sweepkit.data.shards import suspects
from sweepkit.data.splits import heads
from tests.data.formats.files import put, shard, split_by_file
from tests.data.splits.photos import Pixels, pattern, put_shot, put_things, shard_with


def named(shards, kind):
    return {each["file"]: each for each in suspects.read(shards) if each["kind"] == kind}


def put_sequence(root, shift):
    """Two classes whose difference turns into another one as the files go on, by `shift`."""
    for label in range(2):
        for index in range(150):
            look = pattern(0, label, index // 50 * shift)
            put_shot(root / f"{label}/{index}.png", 0.25 * look, pattern(1, label, index))


def test_a_split_that_tears_things_apart_names_them(tmp_path):
    shown = put_things(tmp_path / "all", lambda thing, shot: f"leaf{thing}_{shot}")
    moved = {"a/leaf3_0.png": "val", "b/leaf40_2.png": "test"}
    moved |= {file: "val" for file, thing in shown.items() if thing in (5, 50)}
    for file in shown:
        put(
            tmp_path / "own" / moved.get(file, "train") / file,
            (tmp_path / "all" / file).read_bytes(),
        )
    shards = shard(tmp_path / "own")
    leaks = named(shards, "leak")
    assert set(leaks) == {"val/a/leaf3_0.png", "test/b/leaf40_2.png"}
    assert leaks["val/a/leaf3_0.png"]["other"].startswith("train/a/leaf3_")
    assert shards.manifest["leaks"] == {"val": 1, "test": 1}
    assert any("1 of 9 val" in each and "val/a/leaf3_0.png" in each for each in shards.warnings)


def test_a_split_has_the_same_leaks_whoever_made_it(tmp_path):
    frame = pattern(0)
    for index in range(240):
        frame = 0.9 * frame + 0.44 * pattern(index, 1)
        put_shot(tmp_path / f"all/{index // 120}/{index}.png", 2 * frame)
    ours = shard_with(Pixels(), tmp_path / "all")
    for file, split in split_by_file(ours).items():
        put(tmp_path / "own" / split / file, (tmp_path / "all" / file).read_bytes())
    theirs = shard_with(Pixels(), tmp_path / "own")
    assert ours.manifest["leaks"] == theirs.manifest["leaks"]
    assert {f"{each['split']}/{file}" for file, each in named(ours, "leak").items()} == set(
        named(theirs, "leak")
    )
    assert ours.manifest["leaks"]["test"] > 0


def test_rows_that_are_all_a_table_can_hold_are_no_leak(tmp_path):
    rows = "".join(f"{'uv'[index % 2]},{'ab'[index % 2]}\n" for index in range(200))
    shards = shard(put(tmp_path / "t.csv", "x,y\n" + rows), "table")
    assert shards.manifest["leaks"] == {"val": 0, "test": 0}


def test_wrong_labels_are_named_and_stay_text(tmp_path):
    put_things(tmp_path, lambda thing, _: thing, things=100, shots=1, likeness=0)
    (tmp_path / "a/7.png").rename(tmp_path / "b/7.png")
    (tmp_path / "b/150.png").rename(tmp_path / "a/150.png")
    shutil.move(tmp_path / "b", tmp_path / "=b")
    shards = shard_with(Pixels(), tmp_path)
    found = named(shards, "label")
    assert {file: each["other"] for file, each in found.items()} == {
        "=b/7.png": "a",
        "a/150.png": "=b",
    }
    (warning,) = shards.warnings
    assert "=b/7.png (looks like a)" in warning
    with suspects.table_of(shards).open(encoding="utf-8-sig", newline="") as file:
        assert {row["file"] for row in csv.DictReader(file)} == {"'=b/7.png", "a/150.png"}


def test_labels_that_features_cannot_tell_are_not_doubted():
    chance = np.random.default_rng(0)
    vectors = chance.normal(0, 1 / 8, (2000, 64)).astype(np.float32)
    assert heads.doubtful_labels(vectors, (chance.random(2000) < 0.01).astype(int)) == []


@pytest.mark.parametrize("shift", [0, 1])
def test_drift_is_reported_only_where_there_is_some(tmp_path, shift):
    put_sequence(tmp_path, shift)
    warnings = shard_with(Pixels(), tmp_path).warnings
    assert any("drifts" in each for each in warnings) == bool(shift)


def test_files_that_return_to_the_same_things_are_reported(tmp_path):
    for thing in range(60):
        for shot in range(3):
            file = tmp_path / f"{thing % 2}/round{shot}_{thing}.png"
            put_shot(file, pattern(thing), 0.7 * pattern(thing, shot, 1))
    assert any("may score above" in each for each in shard_with(Pixels(), tmp_path).warnings)
