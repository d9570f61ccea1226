import hashlib
from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.data.formats.files import put, shard, split_by_file
from tests.data.splits.photos import (
    Pixels,
    group_by_file,
    pattern,
    put_shot,
    put_things,
    shard_with,
)

NAMES = {
    "a shared start": lambda thing, shot: f"leaf{thing}_{(thing * 37 + shot * 101) % 997}",
    "a shared end": lambda thing, shot: f"{'nesw'[shot]}-{thing * 7919 % 1000}",
    "a folder": lambda thing, shot: f"visit {thing}/{shot}",
    "a counter": lambda thing, shot: f"IMG_{thing * 4 + shot}",
    "a counter after a setting": lambda thing, shot: f"exp{shot}_num_{thing * 900 + shot * 21}",
}


def meaningless(thing, shot):
    return hashlib.sha256(f"{thing} {shot}".encode()).hexdigest()[:12]


def torn(shown, shards) -> int:
    """How many things are in more than one split."""
    splits = defaultdict(set)
    for file, split in split_by_file(shards).items():
        splits[shown[file]].add(split)
    return sum(len(each) > 1 for each in splits.values())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("embed", [None, Pixels()], ids=["thumbnails", "features"])
def test_photos_of_one_thing_share_a_split(tmp_path, name, embed):
    shown = put_things(tmp_path, NAMES[name])
    shards = shard_with(embed, tmp_path)
    assert torn(shown, shards) == 0
    assert shards.counts == pytest.approx({"train": 168, "val": 36, "test": 36}, abs=12)
    assert shards.manifest["leaks"] == {"val": 0, "test": 0}


def test_one_writer_s_samples_of_every_class_share_a_split(tmp_path):
    shown = put_things(tmp_path, NAMES["a shared start"], shots=3, likeness=0.3, shared=True)
    assert torn(shown, shard(tmp_path)) == 0


@pytest.mark.parametrize(
    ("name", "likeness", "groups"),
    [("week{1}/{0}", 0.2, 240), ("week{1}/{0}", 1.5, 60), ("{0}_{1}", 0.2, 60)],
)
def test_only_equal_names_need_a_strong_likeness(tmp_path, name, likeness, groups):
    put_things(tmp_path, name.format, 60, 2, likeness, shared=True)
    assert len(set(group_by_file(shard_with(Pixels(), tmp_path)).values())) == groups


def test_data_group_replaces_the_guess(tmp_path):
    shown = put_things(tmp_path, NAMES["a counter"])
    assert torn(shown, shard(tmp_path, group=".+")) > 30


@pytest.mark.parametrize("name", [*NAMES.values(), meaningless])
def test_names_that_mean_nothing_join_nothing(tmp_path, name):
    put_things(tmp_path, name, likeness=0)
    shards = shard_with(Pixels(), tmp_path)
    assert len(set(group_by_file(shards).values())) == 240
    assert shards.warnings == []


def test_features_alone_join_photos_that_stand_out(tmp_path):
    class Blue(Pixels):
        def __call__(self, pixels):
            return super().__call__(pixels[..., 2])

    shown = {f"{i % 2}/{meaningless(i, 0)}.png": i % 60 for i in range(180)}
    for index, (file, thing) in enumerate(shown.items()):
        put_shot(tmp_path / file, pattern(thing) * [0, 0, 1], pattern(index, 1) * [2, 2, 0.2])
    assert torn(shown, shard_with(Blue(), tmp_path)) == 0
    assert torn(shown, shard(tmp_path, seed=1)) > 15


def test_an_endless_video_is_cut_into_blocks(tmp_path):
    for label in range(2):
        frame = pattern(label)
        for index in range(200):
            frame = 0.8 * frame + 0.6 * pattern(label, index, 1)
            put_shot(tmp_path / f"{label}/{index}.png", 2 * frame)
    shards = shard_with(Pixels(), tmp_path)
    splits = split_by_file(shards)
    cuts = sum(splits[f"0/{index}.png"] != splits[f"0/{index + 1}.png"] for index in range(199))
    assert 2 <= cuts <= 20  # a split by frame has 90
    assert shards.counts == pytest.approx({"train": 280, "val": 60, "test": 60}, abs=12)


def test_series_too_few_to_hold_out_are_divided_and_named(tmp_path):
    put_things(tmp_path, lambda thing, shot: f"camera{thing}_{shot}", things=2, shots=40)
    shards = shard_with(Pixels(), tmp_path)
    assert all(min(each.values()) >= 8 for each in shards.manifest["class_counts"].values())
    assert max(Counter(group_by_file(shards).values()).values()) <= 16
    assert any("into 4 series" in each for each in shards.warnings)


@pytest.mark.parametrize(("likeness", "embedded"), [(0, 0), (1, 240)])
def test_boxes_use_the_network_only_where_thumbnails_show_series(tmp_path, likeness, embedded):
    shown = put_things(tmp_path, NAMES["a counter"], likeness=likeness)
    rows = "".join(f"{file},{file[0]},2,2,20,20\n" for file in shown)
    source = put(tmp_path / "boxes.csv", "file,label,x1,y1,x2,y2\n" + rows)
    shards = shard_with(embed := Pixels(), source, "boxes")
    assert embed.count == embedded
    assert (torn(shown, shards) == 0) == bool(likeness)


def test_only_new_photos_are_embedded_and_a_damaged_store_is_rebuilt(tmp_path, home):
    put_things(tmp_path, NAMES["a counter"])
    first = group_by_file(shard_with(embed := Pixels(), tmp_path))
    (stored,) = home.rglob("features/pixels/*.npz")
    stored.write_bytes(stored.read_bytes()[:1000])
    assert group_by_file(shard_with(embed, tmp_path, seed=1)) == first
    assert embed.count == 480
    (tmp_path / "a/IMG_0.png").rename(tmp_path / "b/moved.png")
    put_shot(tmp_path / "a/new.png", pattern(9))
    shard_with(embed, tmp_path)
    assert embed.count == 481


def test_without_weights_thumbnails_do_and_a_note_says_so(tmp_path):
    shown = put_things(tmp_path, NAMES["a counter"])
    shards = shard_with(embed := Pixels(available=False), tmp_path)
    assert (torn(shown, shards), embed.count) == (0, 0)
    assert "no label was checked" in shards.manifest["grouping"]


def test_blank_photos_are_split(tmp_path):
    for index in range(120):
        put_shot(tmp_path / f"{index % 2}/{index}.png", np.full((8, 8, 3), index / 25 - 2))
    assert min(shard_with(Pixels(), tmp_path).counts.values()) > 0
