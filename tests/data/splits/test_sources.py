"""Several sources as one data set."""

import json
import shlex
import shutil

import pytest

from sweepkit import api
from sweepkit.config.load import load
from sweepkit.config.sources import as_source, paths_in
from sweepkit.errors import InputError
from sweepkit.search.reporting import command
from sweepkit.search.study import name_of
from tests.data.formats.files import photo, put, put_classes, put_photos, shard, split_by_file, voc
from tests.support import run_json


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_list_means_the_same_however_it_is_written(tmp_path, monkeypatch):
    monkeypatch.setenv("SECOND", "week 2")
    file = put(tmp_path / "c.yaml", "task: classify\ndata:\n  source:\n  - a,b\n  - week 2\n")
    texts = ("['a,b',week 2]", '[ "a,b" , week 2, ]', "['a,b',${oc.env:SECOND}]")
    for config in (load(file), *(load("classify", [f"data.source={text}"]) for text in texts)):
        assert config.data.sources == ["a,b", "week 2"]
        assert load("classify", shlex.split(command(config))[3:]).data == config.data
        assert name_of(config) == name_of(load("classify", ["data.source=a,b"]))
    odd = ["it's, odd", "'quoted'", " space", "C:\\a[1]", "#: {}"]
    assert paths_in(as_source(odd)) == odd
    with pytest.raises(InputError, match="lists no source"):
        shard("[]")


@pytest.mark.parametrize("name", ["[a,b]", "a,b", "photos [new], 2024"])
def test_a_path_with_brackets_or_commas_is_one_path(tmp_path, name):
    put_classes(tmp_path / name, "x", "y")
    assert sum(api.shard("classify", f"data.source={name}").counts.values()) == 12


def test_formats_mix_and_a_photo_in_two_sources_is_one_sample(tmp_path):
    put_classes(tmp_path / "week1", "cat", "dog")
    put_photos(tmp_path / "week2", "0.jpg", "1.jpg")
    shutil.copy(tmp_path / "week1/cat/3.jpg", tmp_path / "week2/again.jpg")
    put(tmp_path / "week2/l.csv", "file,label\n0.jpg,Cat\n1.jpg,fox\nagain.jpg,dog\n")
    shards = shard("[week1,week2/l.csv,./week1]")
    labels = {each.file: each.label for each in shards.shards.samples}
    assert (len(labels), shards.classes) == (14, ["cat", "dog", "fox"])
    assert (labels["week2/again.jpg"], "week1/cat/3.jpg" in labels) == ("dog", False)
    assert any("week1/cat/3.jpg by week2/again.jpg" in note for note in shards.manifest["notes"])
    put(tmp_path / "week1/cat/new.jpg", photo(5))
    assert len(shard("[week1,week2/l.csv,./week1]").shards.samples) == 15
    with pytest.raises(InputError, match="week3 does not exist"):
        shard("[week1,week3]")


def test_a_program_can_read_each_split_of_a_list_from_tars(tmp_path):
    put_classes(tmp_path, "week1/a", "week1/b", "week2/a")
    found = run_json("shard", "classify", "data.source=[week1,week2]", "--tars", "tars")
    lines = (tmp_path / found["path"] / "samples.jsonl").read_text().splitlines()
    positions = json.loads((tmp_path / found["split"]).read_text())
    for split, count in found["samples"].items():
        own = (tmp_path / f"tars/{split}.jsonl").read_text().splitlines()
        assert (own, len(own)) == ([lines[at] for at in positions[split]], count)
    assert shard("tars", seed=3).counts == found["samples"]
    with pytest.raises(InputError, match="not empty"):
        api.shard("classify", "data.source=week1", tars="week2")


def test_boxes_come_from_several_formats(tmp_path):
    for index in range(6):
        put_photos(tmp_path, f"a/{index}.jpg", f"b/{index}.jpg")
        put(tmp_path / f"a/{index}.xml", voc([("cat", (1, 2, 30, 20))]))
        put(tmp_path / f"b/{index}.txt", "1\n1 2 30 20 cat\n")
    shards = shard("[a,b]", "boxes")
    assert (shards.manifest["format"], sum(shards.counts.values())) == ("voc, corners", 12)


def test_each_source_keeps_its_own_split_and_the_others_get_one(tmp_path):
    put_classes(tmp_path, *(f"{top}/{c}" for top in ("old/train", "old/test", "new") for c in "ab"))
    wanted = {"old/train": {"train", "val"}, "old/test": {"test"}}
    for source in ("[old,new]", "[old/train,new,old/test]"):
        found = {}
        for file, split in split_by_file(shard(source, val=0.4, test=0.3)).items():
            found.setdefault(file.rsplit("/", 2)[0], set()).add(split)
        assert found == wanted | {"new": found["new"] | {"train", "test"}}


def test_tables_are_joined_by_their_columns_names(tmp_path):
    put(tmp_path / "a.csv", "x,z,y\n" + "".join(f"{i},{-i},{'ab'[i % 2]}\n" for i in range(20)))
    put(tmp_path / "b.tsv", "Z\tx\ty\n-50\t50\ta\n")
    samples = shard("[a.csv,b.tsv]", "table").shards.samples
    assert (len(samples), samples[-1].file, samples[-1].row) == (21, "b.tsv:2", {"x": 50, "z": -50})
    put(tmp_path / "b.tsv", "w\tx\ty\n-50\t50\ta\n")
    with pytest.raises(InputError, match=r"b\.tsv.*'z'"):
        shard("[a.csv,b.tsv]", "table")


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        ("week1/cat week1/dog week2/cat week2/dog week3/dog", "cat dog"),
        ("all/2024-05-06/cat all/2024-05-06/dog all/2024-05-13/cat all/2024-05-13/dog", "cat dog"),
        ("w1/train/cat w1/val/dog w1/train/dog w2/train/cat w2/val/dog", "cat dog"),
        ("train/w1/cat train/w1/dog train/w2/cat train/w2/dog val/w2/cat", "cat dog"),
        ("cat/week1 cat/week2 dog/week1 dog/week2", "cat dog"),
        ("cat/images dog/images", "cat dog"),
        ("cat/tom cat/kitty dog/rex dog/fido", "cat dog"),
        ("week1 week2", "week1 week2"),
    ],
)
def test_weekly_folders_are_not_taken_for_classes(tmp_path, folders, classes):
    put_classes(tmp_path / "set", *folders.split(), count=3)
    shards = shard("set")
    assert shards.classes == classes.split()
    assert sum(shards.counts.values()) == 3 * len(folders.split())


def test_folders_that_could_be_either_need_a_word(tmp_path):
    put_classes(tmp_path / "set", "north/cat", "north/dog", "south/cat", "south/dog", count=3)
    with pytest.raises(InputError, match=r"data.source=\[.*north,.*south\].*data.format=folders"):
        shard("set")
    assert shard("set", format="folders").classes == ["north", "south"]
