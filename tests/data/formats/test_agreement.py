"""The same annotations give the same samples in every format, and damage never crashes a reader."""

import io
import json
import random
import tarfile

import pytest

from sweepkit.errors import InputError
from sweepkit.sample import Object

from .files import HEIGHT, WIDTH, coco, put, put_photos, read, voc

NAMES = ["plain", "two words.v2", "café", "x" * 150]
CLASSES = ["cat", "big dog"]


def drawn_boxes(seed):
    chance = random.Random(seed)

    def box():
        x, y = chance.randrange(200) / 4, chance.randrange(80) / 4
        return (x, y, x + chance.randrange(4, 100) / 4, y + chance.randrange(4, 80) / 4)

    counts = chance.sample(range(len(NAMES)), len(NAMES))  # one image has no objects
    return {
        name: [(chance.choice(CLASSES), box()) for _ in range(count)]
        for name, count in zip(NAMES, counts, strict=True)
    }


def drawn_points(seed):
    chance = random.Random(seed)
    count = chance.choice([1, 2, 12])
    return {
        name: [(chance.randrange(-20, 400) / 4, chance.randrange(8, 160) / 4) for _ in range(count)]
        for name in NAMES
    }


def rows(table, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in table)


def write_voc(root, truth):
    return [put(root / f"Annotations/{name}.xml", voc(boxes)) for name, boxes in truth.items()]


def write_coco(root, truth):
    items = {
        f"{name}.jpg": [
            {"category_id": CLASSES.index(label), "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for label, (x1, y1, x2, y2) in boxes
        ]
        for name, boxes in truth.items()
    }
    return [put(root / "annotations/all.json", coco(items, dict(enumerate(CLASSES))))]


def write_yolo(root, truth):
    files = [put(root / "data.yaml", f"names: {json.dumps(CLASSES)}\n")]
    for name, boxes in truth.items():
        table = [
            (
                CLASSES.index(label),
                *(
                    f"{v:.6f}"
                    for v in (
                        (a + c) / 2 / WIDTH,
                        (b + d) / 2 / HEIGHT,
                        (c - a) / WIDTH,
                        (d - b) / HEIGHT,
                    )
                ),
            )
            for label, (a, b, c, d) in boxes
        ]
        files.append(put(root / f"labels/{name}.txt", rows(table, " ")))
    return files


def write_corner_csv(root, truth):
    table = [("Y Max", "Class", "x_min", "filename", "ymin", "XMAX")]
    for name, boxes in truth.items():
        path = f"C:\\Users\\pat\\{name}.jpg"
        table += [(d, label, a, path, b, c) for label, (a, b, c, d) in boxes]
        table += [] if boxes else [("", "", "", path, "", "")]
    return [put(root / "boxes.csv", rows(table))]


def write_extent_csv(root, truth):
    table = [("image", "label", "x", "y", "width", "height")]
    for name, boxes in truth.items():
        for label, (a, b, c, d) in boxes:
            table.append((name, label, *(str(v).replace(".", ",") for v in (a, b, c - a, d - b))))
        table += [] if boxes else [(name, "", "", "", "", "")]
    return [put(root / "boxes.csv", rows(table, ";"))]


def write_corners(root, truth):
    return [
        put(root / f"notes/{name}.csv", rows([[len(boxes)], *((*b, n) for n, b in boxes)], " "))
        for name, boxes in truth.items()
    ]


def dlib(images):
    inner = "".join(f"<image file='images/{name}.jpg'>{text}</image>" for name, text in images)
    return f"<dataset><images>{inner}</images></dataset>"


def write_dlib(root, truth):
    def box(label, x1, y1, x2, y2):
        place = f"top='{y1}' left='{x1}' width='{x2 - x1}' height='{y2 - y1}'"
        return f"<box {place}><label>{label}</label></box>"

    images = [(name, "".join(box(n, *b) for n, b in boxes)) for name, boxes in truth.items()]
    return [put(root / "all.xml", dlib(images))]


def write_tar(root, truth):
    with tarfile.open(root / "all.tar", "w") as tar:
        for index, (name, boxes) in enumerate(truth.items()):
            tar.add(root / f"images/{name}.jpg", f"{index}.jpg")
            text = json.dumps({"boxes": [b for _, b in boxes], "labels": [n for n, _ in boxes]})
            member = tarfile.TarInfo(f"{index}.json")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    for image in (root / "images").iterdir():
        image.unlink()
    return [root / "all.tar"]


def write_asf(root, truth):
    return [
        put(
            root / f"images/{name}.asf",
            f"# count\n{len(points)}\n\n"
            + rows([(0, 4, x / WIDTH, y / HEIGHT, 0, 0, 1) for x, y in points], " \t")
            + "# host image\nold name.bmp\n",
        )
        for name, points in truth.items()
    ]


def write_pts(root, truth):
    return [
        put(
            root / f"images/{name}.pts",
            f"version: 1\nn_points: {len(points)}\n{{\n"
            + rows([(x + 1, y + 1) for x, y in points], " ")
            + "}",
        )
        for name, points in truth.items()
    ]


def write_dlib_parts(root, truth):
    def box(points):  # imglab sorts the parts as text: 0, 1, 10, 11, 2
        parts = sorted(f"<part name='{i}' x='{x}' y='{y}'/>" for i, (x, y) in enumerate(points))
        return f"<box top='1' left='1' width='9' height='9'>{''.join(parts)}</box>"

    return [put(root / "all.xml", dlib((name, box(points)) for name, points in truth.items()))]


def write_wide_csv(root, truth):
    table = [
        (f"{name}.jpg", *(v for point in points for v in point)) for name, points in truth.items()
    ]
    return [put(root / "points.csv", rows([("", *range(len(table[0]) - 1)), *table]))]


def write_named_csv(root, truth):
    """All x, and then all y."""
    count = len(truth["plain"])
    table = [("file", *(f"{axis}{i}" for axis in "xy" for i in range(count)))]
    table += [(f"{n}.jpg", *(p[axis] for axis in (0, 1) for p in ps)) for n, ps in truth.items()]
    return [put(root / "points.csv", rows(table))]


def write_coco_points(root, truth):
    items = {
        f"{name}.jpg": [{"category_id": 1, "keypoints": [v for p in points for v in (*p, 2)]}]
        for name, points in truth.items()
    }
    return [put(root / "all.json", coco(items, {1: "face"}))]


BOXES = [
    write_voc,
    write_coco,
    write_yolo,
    write_corner_csv,
    write_extent_csv,
    write_corners,
    write_dlib,
    write_tar,
]
POINTS = [
    write_asf,
    write_pts,
    write_dlib_parts,
    write_wide_csv,
    write_named_csv,
    write_coco_points,
]


def written(root, write, seed):
    put_photos(root / "images", *(f"{name}.jpg" for name in NAMES))
    truth = (drawn_boxes if write in BOXES else drawn_points)(seed)
    return truth, write(root, truth)


@pytest.mark.parametrize("write", BOXES)
def test_boxes_are_the_same_in_every_format(root, write):
    for seed in range(4):
        truth, _ = written(root / str(seed), write, seed)
        samples = read(root / str(seed), "boxes")
        for index, (name, boxes) in enumerate(truth.items()):
            file = f"all.tar/{index}" if write is write_tar else f"images/{name}.jpg"
            assert samples[file].objects == tuple(Object(*each) for each in boxes)


@pytest.mark.parametrize("write", POINTS)
def test_points_are_the_same_in_every_format(root, write):
    for seed in range(6):
        truth, _ = written(root / str(seed), write, seed)
        found = {
            file: [list(item.points) for item in sample.objects]
            for file, sample in read(root / str(seed), "points").items()
        }
        assert found == {f"images/{name}.jpg": [points] for name, points in truth.items()}


@pytest.mark.parametrize("write", BOXES + POINTS)
def test_a_damaged_label_file_is_read_or_refused_with_a_message(root, write):
    _, files = written(root, write, 0)
    chance, refused = random.Random(1), 0
    insertions = [b"", b"x", b"-", b"\n", b" ", b",", b'"', b"\xff", b"9e999", b"null", b"[]", b"<"]
    for _ in range(40):
        path = chance.choice([path for path in files if path.stat().st_size])
        clean = path.read_bytes()
        at = chance.randrange(len(clean.rstrip(b"\0")))
        path.write_bytes(clean[:at] + chance.choice(insertions) + clean[at + chance.randrange(6) :])
        try:
            assert read(root, "boxes" if write in BOXES else "points")
        except InputError as error:
            refused += 1
            assert str(root) in str(error) or path.name in str(error)
        path.write_bytes(clean)
    assert 0 < refused < 40
