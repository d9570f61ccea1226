import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from sweepkit.errors import InputError
from tests.data.formats.files import photo, put, put_classes, put_photos, shard, split_by_file

COPIES = {
    "same": lambda image: image,
    "small": lambda image: image.resize((70, 50)),
    "bright": lambda image: ImageEnhance.Brightness(image).enhance(1.1),
    "mirror": ImageOps.mirror,
    "crop": lambda image: ImageOps.crop(image, 3),
    "grey": lambda image: image.convert("L"),
}


def splits_by(shards, key):
    found = {}
    for file, split in split_by_file(shards).items():
        found.setdefault(key(file), set()).add(split)
    return found


def test_a_new_split_is_stratified_and_seeded(root):
    put_classes(root, "common", count=60)
    put_classes(root, "rare", count=20)
    put_classes(root, "pair", count=2)
    shards = shard(root, val=0.2, test=0.1)
    assert shards.manifest["class_counts"] == {
        "train": {"common": 42, "pair": 1, "rare": 14},
        "val": {"common": 12, "pair": 1, "rare": 4},
        "test": {"common": 6, "rare": 2},
    }
    assert any("too small to score" in n and "pair, rare" in n for n in shards.manifest["notes"])
    assert split_by_file(shard(root, val=0.2, test=0.1, seed=1)) != split_by_file(shards)


def test_validation_is_carved_from_train_when_only_test_is_given(root):
    put_classes(root, "train/a", "train/b", "test/a", count=10)
    found = splits_by(shard(root, val=0.2), lambda file: file.split("/")[0])
    assert found == {"train": {"train", "val"}, "test": {"test"}}
    assert shard(root, whole=True).counts == {"train": 0, "val": 0, "test": 30}


def test_copies_stay_in_one_split(root):
    for index in range(36):
        name, change = list(COPIES.items())[index % len(COPIES)]
        image = photo(index, (200, 150))
        put(root / f"{index % 2}/{index}_original.jpg", image)
        put(root / f"{index % 2}/{index}_{name}.jpg", change(image), quality=50)
    for seed in range(4):
        shards = shard(root, val=0.33, test=0.33, seed=seed)
        assert all(len(each) == 1 for each in splits_by(shards, lambda f: f.split("_")[0]).values())
        assert shards.counts == {"train": 24, "val": 24, "test": 24}


@pytest.mark.parametrize(("count", "train"), [(10, range(5, 9)), (120, range(88, 98))])
def test_a_fixed_camera_is_split_and_its_copies_are_not(root, count, train):
    noise, scene = np.random.default_rng(0), np.asarray(photo(0, (64, 48))).astype(float)
    for index in range(count):
        frame = scene + noise.normal(0, 6, scene.shape)
        if index % 2:
            x = noise.integers(50)
            frame[20:36, x : x + 8] = 20
        image = Image.fromarray(frame.clip(0, 255).astype(np.uint8))
        put(root / f"{('empty', 'visitor')[index % 2]}/{index}_a.png", image)
        if index % 10 == 0:
            put(root / f"empty/{index}_b.bmp", image)
    shards = shard(root)
    assert all(len(each) == 1 for each in splits_by(shards, lambda f: f.split("_")[0]).values())
    assert set(shards.manifest["class_counts"]["val"]) == {"empty", "visitor"}
    assert shards.counts["train"] in train
    assert not shards.manifest["conflicts"]


def test_groups_stay_together_and_a_leaking_split_is_counted(root):
    names = [f"train/{'ab'[p % 2]}/p{p}_{i}.jpg" for p in range(12) for i in range(3)]
    put_photos(root, *names, "val/a/p0_7.jpg", "val/a/p20_0.jpg", "test/a/p21_0.jpg")
    put(root / "test/a/p22_0.png", Image.open(root / "val/a/p20_0.jpg").resize((60, 30)))
    assert shard(root).manifest["leaks"] == {"val": 0, "test": 1}
    assert shard(root, group=r"^p\d+").manifest["leaks"] == {"val": 1, "test": 1}
    shards = shard(root, group=r"^(p\d+)_\d", resplit=True)
    people = splits_by(shards, lambda file: file.split("/")[-1].split("_")[0])
    assert all(len(each) == 1 for each in people.values())
    assert people["p20"] == people["p22"]
    assert min(shards.counts.values()) > 0


def test_copies_with_other_labels_are_reported(root):
    put_classes(root, "a", "b")
    shutil.copy(root / "a/0.jpg", root / "b/copy.jpg")
    assert shard(root).manifest["conflicts"] == [["a/0.jpg", "b/copy.jpg"]]


def test_equal_rows_stay_together_unless_they_are_all_there_is(root):
    twice = "".join(f"{i % 40},{'ab'[i % 2]}\n" for i in range(80))
    shards = shard(put(root / "t.csv", "x,y\n" + twice), "table")
    for split in shards.splits.values():
        assert set(Counter(each.row["x"] for each in split.samples).values()) == {2}
    few = "".join(f"{'uv'[i % 2]},{'ab'[i % 2]}\n" for i in range(200))
    counts = shard(put(root / "t.csv", "x,y\n" + few), "table").counts
    assert counts == pytest.approx({"train": 140, "val": 30, "test": 30}, abs=5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group": "("}, "no regular expression"),
        ({"group": "zzz"}, "matches no file name"),
        ({"group": "jpg"}, "puts them into 1 groups"),
        ({"val": 0.5, "test": 0.5}, "nothing to train on"),
    ],
)
def test_settings_that_allow_no_split(root, settings, message):
    put_classes(root, "a", "b")
    with pytest.raises(InputError, match=message):
        shard(root, **settings)
