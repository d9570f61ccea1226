"""A sample keeps its split, whatever happens to the data around it."""

import csv
import json
import random
import shutil
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from sweepkit.cli import disk
from sweepkit.data.shards.reader import ShardSet
from sweepkit.errors import InputError, StorageError
from sweepkit.sample import SPLITS
from sweepkit.system import storage
from tests.data.formats.files import photo, put, put_classes, shard, split_by_file
from tests.stored import test_stored

SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}


def by_number(shards):
    """Each photo's split, by the number that ends its name."""
    return {int(Path(f).stem.split("_")[-1]): s for f, s in split_by_file(shards).items()}


def put_numbered(folder, numbers):
    for number in numbers:
        put(folder / "ab"[number % 2] / f"{number}.png", photo(number))


class Table:
    """Rows that know their number, so that they can be followed whatever is done to them."""

    def __init__(self, path, seed, count=200):
        self.path, self.chance, self.rows, self.made = path, random.Random(seed), [], 0
        self.names, self.settings = {"x": "x", "r": "r", "g": "g", "kind": "kind"}, {}
        self.add(count)

    def add(self, count=25):
        draw = self.chance
        for self.made in range(self.made + 1, self.made + count + 1):  # noqa: B020
            row = {"x": round(draw.random(), 7), "r": draw.randrange(9), "g": draw.randrange(9)}
            row |= {"kind": draw.choice(["north", "south"]), "late": draw.randrange(50)}
            self.rows.append(row | {"n": self.made, "y": draw.choices("abc", [6, 3, 1])[0]})

    def remove(self):
        self.rows = [row for row in self.rows if self.chance.random() > 0.04]

    def reorder_rows(self):
        self.chance.shuffle(self.rows)

    def reorder_columns(self):
        self.names = dict(self.chance.sample(list(self.names.items()), len(self.names)))

    def rename_columns(self):
        self.names = {key: f"c{self.chance.randrange(10**6)}" for key in self.names}
        self.settings = {}

    def gain_a_column(self):
        self.names.setdefault("late", "late")

    def ignore_a_column(self):
        self.settings = {"ignore": [self.names["g"]]}

    def correct_labels(self):
        for row in self.chance.sample(self.rows, 3):
            row["y"] = self.chance.choice("abc")

    def respell(self):
        for row in self.rows:
            row["kind"], row["r"] = row["kind"].swapcase(), float(row["r"])

    def rename_the_file(self):
        self.path = self.path.with_stem(self.path.stem + "x")

    def clear(self):
        disk.clear()

    def splits(self, **settings):
        with self.path.open("w", newline="") as file:
            lines = ([row[key] for key in (*self.names, "y")] for row in self.rows)
            csv.writer(file).writerows([[*self.names.values(), "y"], *lines])
        found = split_by_file(shard(self.path, "table", **self.settings | settings))
        return {self.rows[int(name.split(":")[1]) - 2]["n"]: s for name, s in found.items()}


@pytest.mark.parametrize("seed", range(4))
def test_a_row_keeps_its_split_through_any_changes(tmp_path, seed):
    table = Table(tmp_path / "t.csv", seed)
    names = "add add remove reorder_rows reorder_columns rename_columns gain_a_column clear respell"
    names += " ignore_a_column correct_labels rename_the_file"
    known = table.splits()
    for _ in range(10):
        changes = table.chance.sample(names.split(), 3)
        for name in changes:
            getattr(table, name)()
        now = table.splits()
        assert now == {number: known.setdefault(number, s) for number, s in now.items()}, changes


@pytest.mark.parametrize("seed", range(2))
def test_a_photo_keeps_its_split_through_any_changes(tmp_path, monkeypatch, seed):
    chance, folders, numbers = random.Random(seed), [tmp_path / "first"], iter(range(999))

    def some(count):
        return chance.sample(sorted(f for each in folders for f in each.rglob("*.*")), count)

    def add():
        put_numbered(folders[-1], [next(numbers) for _ in range(6)])

    def add_a_source():
        folders.append(tmp_path / f"more{len(folders)}")
        add()

    def remove():
        some(1)[0].unlink()

    def rename():
        for file in some(8):
            file.rename(file.with_stem(f"{chance.randrange(99)}_{file.stem}"))

    def relabel():
        for file in some(2):
            file.rename(file.parents[1] / "ba"["ab".index(file.parent.name)] / file.name)

    def rename_the_folder():
        folders[0] = folders[0].rename(f"{folders[0]}x")

    def save_again():
        for file in (each for each in some(8) if each.suffix == ".png"):
            Image.open(file).resize((64, 32)).save(file.with_suffix(".jpg"), quality=80)
            file.unlink()

    def move_the_home():
        monkeypatch.setenv("SWEEPKIT_HOME", str(storage.home().rename(f"{storage.home()}x")))

    put_numbered(folders[0], [next(numbers) for _ in range(30)])
    known = by_number(shard(folders[0]))
    changes = [add, add_a_source, remove, rename, relabel, rename_the_folder, save_again]
    for change in chance.sample([*changes, move_the_home, disk.clear], 9):
        change()
        now = by_number(shard(f"[{','.join(map(str, folders))}]" if folders[1:] else folders[0]))
        assert now == {n: known.setdefault(n, s) for n, s in now.items()}, change.__name__


def test_splits_stay_stratified_as_rows_trickle_in(tmp_path):
    table = Table(tmp_path / "t.csv", 0, 60)
    for _ in range(15):
        table.add(table.chance.randrange(1, 12))
        splits, totals = table.splits(), Counter(row["y"] for row in table.rows)
        counts = Counter((row["y"], splits[row["n"]]) for row in table.rows)
        for label, total in totals.items():
            assert all(abs(counts[label, s] - total * SHARES[s]) <= 1 for s in ("val", "test"))


def test_another_home_splits_the_same_data_alike_and_similar_data_similarly(tmp_path, monkeypatch):
    table = Table(tmp_path / "t.csv", 0, 1000)
    first = table.splits()
    for home, added, most in (("same", 0, 0), ("one more", 1, 4), ("twenty more", 19, 16)):
        monkeypatch.setenv("SWEEPKIT_HOME", str(tmp_path / home))
        table.add(added), table.reorder_rows(), table.reorder_columns()
        now = table.splits()
        assert sum(now[number] != split for number, split in first.items()) <= most


def test_other_shares_move_few_and_another_seed_many_and_neither_for_good(tmp_path):
    table = Table(tmp_path / "t.csv", 0, 100)
    table.splits(), table.add(100)
    first = table.splits()
    moves = Counter((first[n], split) for n, split in table.splits(val=0.25).items())
    assert {pair: n for pair, n in moves.items() if len(set(pair)) > 1} == {("train", "val"): 20}
    assert sum(first[n] != split for n, split in table.splits(seed=1).items()) > 60
    disk.clear()
    assert table.splits() == first


def test_rows_that_are_all_alike_keep_their_splits_too(tmp_path):
    table = Table(tmp_path / "t.csv", 0, 300)
    table.names = {"kind": "kind"}
    first = table.splits()
    table.add(50)
    assert first.items() <= (second := table.splits()).items()
    assert Counter(second.values())["test"] == pytest.approx(52, abs=5)


def test_a_new_photo_joins_the_split_of_those_that_it_belongs_with(tmp_path):
    put_numbered(tmp_path / "set", range(40))
    first = by_number(shard(tmp_path / "set", group=r"\d+(?=\.)"))
    for number in range(40):
        folder = tmp_path / "set" / "ab"[number % 2]
        if number < 20:
            put(folder / f"again_{number}.png", photo(number + 100))
        else:
            put(folder / f"{number}_{number + 100}.jpg", ImageOps.mirror(photo(number)))
    for file, split in split_by_file(shard(tmp_path / "set", group=r"\d+(?=\.)")).items():
        assert split == first[int(Path(file).stem.split("_")[-1]) % 100]


def test_a_stated_group_that_spans_splits_is_brought_together(tmp_path):
    put_numbered(tmp_path / "set", range(100, 160))
    for pattern in (None, r"^\d+", r"^\d\d"):
        splits = by_number(shard(tmp_path / "set", group=pattern))
    assert len({(number // 10, split) for number, split in splits.items()}) == 6
    assert set(splits.values()) == set(SPLITS)


def test_a_part_that_was_all_in_one_split_is_split_anew_and_the_whole_is_not(tmp_path):
    put_numbered(tmp_path / "all", range(60))
    first = by_number(shard(tmp_path / "all"))
    put_numbered(tmp_path / "part", [n for n, split in first.items() if split == "train"])
    part = shard(tmp_path / "part")
    assert min(part.counts.values()) > 0
    assert any("split anew" in warning for warning in part.warnings)
    disk.clear()
    assert by_number(shard(tmp_path / "all")) == first


def test_a_split_that_came_with_the_data_outlives_its_folders(tmp_path):
    for split, numbers in zip(SPLITS, (range(28), range(28, 34), range(34, 40)), strict=True):
        put_numbered(tmp_path / "own" / split, numbers)
    own = by_number(shard(tmp_path / "own"))
    put_numbered(tmp_path / "flat", range(40))
    assert by_number(shard(tmp_path / "flat")) == own


def test_commands_at_once_agree_on_the_samples_that_they_share(tmp_path):
    for start in range(4):
        put_numbered(tmp_path / str(start), range(start * 4, start * 4 + 40))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda at: by_number(shard(tmp_path / str(at))), range(4)))
    assert len({pair for each in found for pair in each.items()}) == 52


def test_a_damaged_or_newer_record_is_named(tmp_path, home):
    put_classes(tmp_path / "set", "a", "b")
    shard(tmp_path / "set")
    record = sqlite3.connect(home / "splits/record.db")
    record.execute("PRAGMA user_version = 99"), record.close()
    with pytest.raises(InputError, match="version 99"):
        shard(tmp_path / "set", seed=1)
    put(home / "splits/record.db", "not a database " * 20)
    with pytest.raises(StorageError, match=r"record\.db.*remove it"):
        shard(tmp_path / "set", seed=1)


def test_the_split_of_version_1_shards_carries_over(tmp_path, home):
    stored = Path(test_stored.__file__).with_name("v1") / "shards"
    old, source = ShardSet(shutil.copytree(stored, home / "shards" / ("0" * 20))), tmp_path / "set"
    rows = ["file,label,xmin,ymin,xmax,ymax"]
    for split in old.splits.values():
        for index, sample in enumerate(split.samples):
            put(source / sample.file, split.image(index))
            rows += [",".join(map(str, (sample.file, o.label, *o.box))) for o in sample.objects]
    put(source / "labels.csv", "\n".join(rows))
    # As version 0.1.0 filed it, when the data was still elsewhere.
    settings = dict.fromkeys(("images", "format", "target", "group")) | {"source": "/elsewhere"}
    settings |= {"categorical": [], "ignore": [], "resplit": False, "max_skipped": 0.5}
    settings |= {"val": 0.15, "test": 0.0, "seed": 0}
    record = {"folder": old.path.name, "stamps": [["/elsewhere", False, ""]]}
    key = storage.digest("0.1.0", 1, 2, settings, "boxes", False)
    put(home / f"shards/sources/{key}.json", json.dumps(record))

    new = shard(source, "boxes", test=0.0)
    assert (split_by_file(new), new.hash) == (split_by_file(old), old.hash)
    assert split_by_file(shard(source, "boxes", test=0.0, seed=1)) != split_by_file(old)
    disk.clear()
    assert split_by_file(shard(source, "boxes", test=0.0)) == split_by_file(old)


def test_folds_are_grouped_and_stratified_and_begin_with_the_split(tmp_path):
    rows = "".join(f"{i},{i // 3},{'aab'[i // 3 % 3]}\n" for i in range(360))
    shards = shard(put(tmp_path / "t.csv", "x,who,y\n" + rows), "table", group="who")
    folds, both = shards.folds(5), shards.with_val()
    assert folds[0] == (shards.splits["train"], shards.splits["val"])
    assert sorted(index for _, val in folds for index in val.indexes) == both.indexes
    for train, val in folds:
        assert sorted(train.indexes + val.indexes) == both.indexes
        assert not {s.row["x"] // 3 for s in train.samples} & {s.row["x"] // 3 for s in val.samples}
        assert Counter(s.label for s in val.samples) in ({"a": 36, "b": 18}, {"a": 42, "b": 21})
    with pytest.raises(InputError, match=r"Lower data\.folds"):
        shards.folds(100)
