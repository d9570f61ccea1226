"""Layouts and faults that real data sets have."""

import pytest

from sweepkit.data.formats import find_images
from sweepkit.errors import InputError
from sweepkit.sample import Object

from .files import (
    coco,
    put,
    put_classes,
    put_photos,
    read,
    shard,
    skipped,
    split_by_file,
    voc,
)

BOX = ("cat", (8, 4, 24, 20))


def boxes(sample):
    return [(item.label, item.box) for item in sample.objects]


def test_classes_are_matched_by_name_across_splits(root):
    put_classes(root, "train/a", "train/b", "train/c", "valid/a", "valid/c")
    shards = shard(root)
    assert shards.classes == ["a", "b", "c"]
    assert shards.counts == {"train": 18, "val": 12, "test": 0}
    assert all(each.label == each.file.split("/")[1] for each in shards.splits["val"].samples)
    assert "Classes with no validation samples: b." in shards.manifest["notes"]


@pytest.mark.parametrize(
    ("folders", "classes", "counts"),
    [
        (["car", "train", "test_tube"], ["car", "test_tube", "train"], (12, 3, 3)),
        (["unpacked/a", "unpacked/b/more"], ["a", "b"], (8, 2, 2)),
        (["a/train", "a/val", "b/train", "b/val"], ["a", "b"], (12, 12, 0)),
        (["x_train/x_train/a", "x_train/x_train/b", "x_test/x_test/a"], ["a", "b"], (10, 2, 6)),
        (["Train/train", "Train/car", "Val/train"], ["car", "train"], (12, 6, 0)),
        (["train/a", "train/b", "test"], ["a", "b"], (8, 2, 2)),
        (["train/Cat", "train/Dog", "val/cat"], ["Cat", "Dog"], (12, 6, 0)),
    ],
)
def test_folder_layouts(root, folders, classes, counts):
    put_classes(root, *folders)
    shards = shard(root)
    assert (shards.classes, tuple(shards.counts.values())) == (classes, counts)


def test_junk_is_ignored_and_odd_names_are_samples(root):
    names = ["a/x.y.jpg", "a/x.z.JPG", "a/é t.jpeg", f"a/{'n' * 150}.png", "a/1.jpg", "b/1.jpg"]
    put_photos(root, *names, ".ipynb_checkpoints/1.jpg", "a/.ipynb_checkpoints/1.jpg")
    for junk in (".DS_Store", "a/._1.jpg", "__MACOSX/a/1.jpg", "b/Thumbs.db"):
        put(root / junk, b"\0\5\x16\7")
    (root / "b/loop").symlink_to(root)
    assert {f: s.label for f, s in read(root).items()} == {name: name[0] for name in names}
    assert not skipped(shard(root, whole=True))
    assert find_images(root) == sorted(root / name for name in names)


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na/1.jpg,cat\nb/1.jpg,dog\n",
        "a/1.jpg\tcat\nb\\1.JPG\tdog\n",
        ",id,age,breed\n0,a/1,3,cat\n1,b/1,4,dog\n",
    ],
)
def test_a_table_of_files_and_classes(root, text):
    put_photos(root, "a/1.jpg", "b/1.jpg")
    samples = read(put(root / "labels.csv", text))
    assert {f: s.label for f, s in samples.items()} == {"a/1.jpg": "cat", "b/1.jpg": "dog"}


def test_a_name_in_two_folders_is_never_guessed(root):
    put_photos(root, "a/1.jpg", "b/1.jpg", "b/2.jpg", "a/3.jpg")
    with pytest.raises(InputError, match=r"could be a/1\.jpg or b/1\.jpg"):
        read(put(root / "l.csv", "file,label\n1.jpg,cat\n"))
    shards = shard(put(root / "l.csv", "file,label\na/2.jpg,cat\na/3.jpg,cat\n"), whole=True)
    assert "no image" in skipped(shards)["a/2.jpg"]
    samples = read(put(root / "l.csv", "file,label\n1.jpg,a\n1.jpg,b\n"))
    assert {f: s.label for f, s in samples.items()} == {"a/1.jpg": "a", "b/1.jpg": "b"}


def test_what_cannot_be_used_is_listed_and_too_much_of_it_is_an_error(root):
    put_photos(root, *(f"images/{index}.jpg" for index in range(6)))
    put(root / "images/0.jpg", (root / "images/0.jpg").read_bytes()[:-300])
    for index in (0, 1, 2, 3, 4, 9):
        put(root / f"xml/{index}.xml", voc([BOX]))
    reasons = {file: reason[:8] for file, reason in skipped(shard(root, "boxes")).items()}
    assert reasons == {
        "images/0.jpg": "unreadab",
        "images/5.jpg": "no label",
        "xml/9.xml": "no image",
    }
    with pytest.raises(InputError, match=r"3 of 7 samples .* data\.max_skipped=0\.3"):
        shard(root, "boxes", max_skipped=0.3)


def test_images_elsewhere_need_data_images(root):
    put_photos(root / "far/away", "1.jpg")
    source = put(root / "mine/l.csv", "file,label\n1.jpg,cat\n")
    with pytest.raises(InputError, match=r"data\.images"):
        read(source)
    assert list(read(source, images=str(root / "far"))) == ["away/1.jpg"]


def test_boxes_are_repaired_and_counted(root):
    put_photos(root, "a.jpg", "b.jpg", "c.jpg")
    put(root / "a.xml", voc([("cat", (57.36, 1, 83, 30)), ("cat", (5, 5, 5, 9))], size=(0, 0)))
    put(root / "b.xml", voc([]))
    put(root / "c.xml", voc([("cat", (16, 8, 48, 40))], size=(160, 80)))
    assert {f: boxes(s) for f, s in read(root, "boxes").items()} == {
        "a.jpg": [("cat", (57.36, 1, 80, 30))],
        "b.jpg": [],
        "c.jpg": [BOX],
    }
    assert shard(root, "boxes", whole=True).manifest["repairs"] == {
        "boxes clipped to their image": 1,
        "boxes dropped for having no area": 1,
        "images whose labels were scaled from the size that they declare": 1,
    }


def test_extents_written_as_corners_are_refused(root):
    put_photos(root, "a.jpg")
    put(root / "a.txt", "".join(f"{40 + index} 20 10 10\n" for index in range(5)))
    with pytest.raises(InputError, match="not x y width height"):
        read(root, "boxes")


def test_voc_image_sets_are_kept(root):
    for index in range(6):
        put_photos(root, f"JPEGImages/{index}.jpg")
        put(root / f"Annotations/{index}.xml", voc([BOX]))
    lists = {"train": "0\n1", "val": "2", "trainval": "0\n1\n2", "test": "3\n4", "cat_val": "0 1"}
    for name, text in lists.items():
        put(root / f"ImageSets/Main/{name}.txt", text)
    for source in (root, root / "Annotations"):
        shards = shard(source, "boxes")
        found = {file[-5]: split for file, split in split_by_file(shards).items()}
        assert found == {"0": "train", "1": "train", "2": "val", "3": "test", "4": "test"}
        assert list(skipped(shards).values()) == ["in none of the source's splits"]


@pytest.mark.parametrize("layout", ["{kind}/{split}", "{split}/{kind}"])
def test_yolo_splits_polygons_and_names(root, layout):
    folders = {(k, s): layout.format(kind=k, split=s) for k in ("images", "labels") for s in "ab"}
    for split in "ab":
        put_photos(root, f"{folders['images', split]}/1.jpg")
        put(root / folders["labels", split] / "1.txt", "0 .2 .3 .2 .4\n1 .1 .5 .5 .25 .4 1\n")
    assert shard(root, "boxes", whole=True).classes == ["0", "1"]
    paths = f"train: ../{folders['images', 'a']}\nval: /old/pc/{folders['images', 'b']}\n"
    for source in (root, put(root / "data.yaml", paths + "names: {0: cat, 1: no}")):
        shards = shard(source, "boxes")
        (sample,) = shards.splits["val"].samples
        assert sample.file == f"{folders['images', 'b']}/1.jpg"
        assert boxes(sample) == [BOX, ("no", (8, 10, 40, 40))]


def test_darknet_lists_and_names(root):
    put_photos(root, "obj/1.jpg", "obj/2.jpg")
    for name in "12":
        put(root / f"obj/{name}.txt", "0 .2 .3 .2 .4\n")
    for name, text in {
        "obj.names": "cat",
        "train.txt": "data/obj/1.jpg",
        "valid.txt": "data/obj/2.jpg",
    }.items():
        put(root / name, text)
    shards = shard(root, "boxes")
    assert shards.classes == ["cat"]
    assert split_by_file(shards) == {"obj/1.jpg": "train", "obj/2.jpg": "val"}


@pytest.mark.parametrize(("used", "classes"), [(1, ["cat"]), (0, ["animals", "cat"])])
def test_coco_category_zero_is_a_class_only_if_it_is_used(root, used, classes):
    put_photos(root, "train2017/1.jpg", "val2017/1.jpg")
    for split, category in (("train", 1), ("val", used)):
        items = {"1.jpg": [{"category_id": category, "bbox": [8, 4, 16, 16]}]}
        put(root / f"annotations/instances_{split}2017.json", coco(items, {0: "animals", 1: "cat"}))
    shards = shard(root, "boxes")
    assert shards.classes == classes
    assert split_by_file(shards) == {"train2017/1.jpg": "train", "val2017/1.jpg": "val"}
    assert list(read(root / "annotations/instances_val2017.json", "boxes")) == ["../val2017/1.jpg"]


def test_points_keep_their_box_visibility_and_place_outside(root):
    put_photos(root, "1.jpg")
    item = {"category_id": 1, "bbox": [-5, 0, 100, 20], "keypoints": [90, 2, 2, 0, 0, 0, 5, 6, 1]}
    put(root / "all.json", coco({"1.jpg": [item]}, {1: "face"}))
    (found,) = read(root, "points")["1.jpg"].objects
    assert found == Object("face", (-5, 0, 95, 20), ((90, 2), None, (5, 6)))
    other = item | {"keypoints": [1, 2, 2]}
    put(root / "all.json", coco({"1.jpg": [item, item, other]}, {1: "face"}))
    with pytest.raises(InputError, match="has 1 points, and most have 3"):
        read(root, "points")


def test_two_formats_that_differ_need_a_choice(root):
    put_photos(root, "a.jpg")
    put(root / "a.xml", voc([BOX]))
    put(root / "all.csv", "file,class,xmin,ymin,xmax,ymax\na.jpg,cat,8,4,24,20\n")
    assert boxes(read(root, "boxes")["a.jpg"]) == [BOX]
    put(root / "a.xml", voc([("cat", (1, 1, 9, 9))]))
    with pytest.raises(InputError, match=r"data\.format=voc or data\.format=csv"):
        read(root, "boxes")
    assert boxes(read(root, "boxes", format="csv")["a.jpg"]) == [BOX]
    with pytest.raises(InputError, match="Did you mean voc"):
        read(root, "boxes", format="vocc")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "entities"),
        ("a.xml", "<annotation>" + "<a>" * 100, "nested more than 64"),
        ("a.xml", "<annotation>\n<object>", "line 2"),
        ("l.json", '{"images": [' + "[" * 100_000, "nested too deeply"),
        ("a.txt", "0 .5 .5 .1 .1\n0 40 20 8 8\n", "line 2: YOLO coordinates are fractions"),
        ("a.txt", "2\n1 2 3 4\n", "line 1 announces 2 boxes, and 1 follow"),
        ("l.csv", "file,xmin,ymin,xmax,ymax\na.jpg,1,2,x,4\n", "line 2, column 'xmax': 'x'"),
    ],
    ids=lambda value: value[:20],
)
def test_faulty_label_files_are_named_with_the_cause(root, name, text, message):
    put_photos(root, "a.jpg")
    put(root / name, text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(root, "boxes")


def test_limits_on_size(root):
    put_photos(root, "a/1.jpg")
    put(root / "a/large.pgm", "P5 20000 20000 255\n")
    assert "400000000 pixels" in skipped(shard(root, whole=True))["a/large.pgm"]
    with (root / "l.json").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="a label file may have"):
        read(root / "l.json", "boxes")
