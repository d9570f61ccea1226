from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageDraw

from sweepkit.errors import InputError
from sweepkit.portable.geometry import iou
from sweepkit.portable.proposals import propose
from tests.tasks.vision import SMALL_CNN, blobs, boxed, learn, task_for, write_scenes


def test_finds_and_names_objects_among_proposals(tmp_path):
    source = write_scenes(tmp_path / "data", blobs(3, 14, 28), 32, (80, 64))
    settings = ("data.size=16", "train.lr=3e-3", "train.epochs=8", "train.batch_size=32")
    scores, baseline = learn("airplanes-rcnn", source, *SMALL_CNN, *settings, "options.refine=true")
    assert baseline["ap50"] < 0.05
    assert scores["ap50"] > 0.7


def test_crops_are_balanced_and_labelled_by_overlap():
    sample = boxed((20, 20, 60, 60))
    task = task_for("airplanes-rcnn", [sample], "options.crops=10")
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 60, (500, 2))
    proposals = np.hstack([corners, corners + rng.integers(20, 41, (500, 2))])
    windows = task.training_windows(sample, proposals)
    labels, overlaps = (
        task.targets(sample, windows)["labels"],
        iou(windows, np.array([20, 20, 60, 60])),
    )
    objects, background = labels == task.class_ids["red"], labels == len(task.classes)
    assert objects.sum() == background.sum() == 10
    assert overlaps[objects].min() >= task.options.positive_iou
    assert overlaps[background].max() < task.options.negative_iou
    empty = task.targets(boxed(), task.training_windows(boxed(), proposals))["labels"]
    assert set(empty) == {len(task.classes)}


def test_crossed_limits_are_refused():
    with pytest.raises(InputError, match="negative_iou"):
        task_for("airplanes-rcnn", [boxed((0, 0, 9, 9))], "options.negative_iou=0.9")


def test_proposals_repeat_across_threads_and_keep_to_the_limit():
    noise = np.random.default_rng(0).integers(0, 255, (12, 12, 3), dtype=np.uint8)
    image = Image.fromarray(noise).resize((96, 96), Image.Resampling.NEAREST)
    with ThreadPoolExecutor(2) as pool:
        first, *others = pool.map(propose, [image] * 3, [2000, 2000, 20])
    assert len(first) > 20
    np.testing.assert_array_equal(others[0], first)
    np.testing.assert_array_equal(others[1], first[:20])


def test_proposals_of_a_huge_image_are_in_its_own_pixels():
    image = Image.new("RGB", (4000, 1500), "grey")
    ImageDraw.Draw(image).rectangle((3000, 200, 3600, 900), "red")
    assert iou(propose(image, 2000), np.array([3000, 200, 3600, 900])).max() > 0.9


@pytest.mark.parametrize("size", [(1, 1), (300, 2), (17, 33)])
def test_even_a_tiny_image_has_proposals_inside_it(size):
    boxes = propose(Image.new("RGB", size), 10)
    assert len(boxes) and boxes.dtype == np.int64
    assert ((boxes[:, :2] >= 0) & (boxes[:, :2] < boxes[:, 2:]) & (boxes[:, 2:] <= size)).all()
