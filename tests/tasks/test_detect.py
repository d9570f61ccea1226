import numpy as np
import pytest
import torch

from sweepkit.portable.images import box_windows
from sweepkit.portable.outputs import merge
from sweepkit.portable.spec import Spec
from tests.tasks.vision import SMALL_CNN, blobs, boxed, learn, task_for, write_scenes

QUICK = (*SMALL_CNN, "options.width=24", "train.lr=1e-2", "augment.shift=4")


def test_finds_and_names_several_objects(tmp_path):
    source = write_scenes(tmp_path / "data", blobs(4, 12, 28), 80, (80, 64))
    scores, baseline = learn("detect", source, *QUICK, "data.size=64x48", "train.epochs=14")
    assert baseline["ap50"] < 0.05
    assert scores["ap50"] > 0.85


def test_tiles_find_objects_that_the_whole_image_loses(tmp_path):
    source = write_scenes(tmp_path / "data", blobs(30, 8, 13), 12, (180, 180))
    settings = (*QUICK, "data.size=48", "train.epochs=6")
    tiled, _ = learn("detect", source, *settings)
    whole, _ = learn("detect", source, *settings, "options.smallest=0", "train.epochs=30")
    assert tiled["ap50"] > max(0.8, whole["ap50"] + 0.3)


def test_images_with_large_objects_are_taken_whole():
    sample = boxed((100, 100, 500, 400), size=(4000, 3000))
    spec = task_for("detect", [sample]).spec()
    assert box_windows(spec, 4000, 3000).tolist() == [[0, 0, 4000, 3000]]


@pytest.mark.parametrize("seed", range(20))
def test_perfect_tiles_merge_into_each_object_once(seed):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(60, 900, 2).tolist())
    cells = np.mgrid[0 : size[0] - 29 : 30, 0 : size[1] - 29 : 30].reshape(2, -1).T
    corners = rng.permutation(cells)[:60] + rng.integers(0, 10, 2)
    boxes = np.hstack([corners, corners + rng.integers(6, 20, corners.shape)]).astype(np.float32)
    spec = Spec(tile=100)
    windows = box_windows(spec, *size)
    seen = boxes.clip(windows[:, None, [0, 1, 0, 1]], windows[:, None, [2, 3, 2, 3]])
    scores = (seen[..., 2:] > seen[..., :2]).all(-1) * rng.uniform(0.5, 1, seen.shape[:2])
    outputs = {"boxes": seen, "scores": scores, "labels": np.zeros(scores.shape, int)}
    assert sorted(merge(spec, outputs, *size)["boxes"].tolist()) == sorted(boxes.tolist())


def test_a_tile_has_only_its_own_part_of_the_boxes():
    sample = boxed((90, 0, 110, 10), (98, 20, 118, 30), (150, 50, 160, 60), size=(300, 100))
    windows = np.array([(0, 0, 100, 100), (200, 0, 300, 100)])
    targets = task_for("detect", [sample]).targets(sample, windows)
    np.testing.assert_array_equal(targets["boxes"], [[(90, 0, 100, 10)], [[np.nan] * 4]])
    assert targets["labels"].tolist() == [[2], [-1]]


def test_padding_and_objects_out_of_view_count_as_background():
    task = task_for("detect", [boxed((0, 0, 20, 20))], "data.size=32")
    outputs = torch.randn(1, 8, 8, 8, generator=torch.Generator().manual_seed(0))

    def loss(*boxes):
        labels = torch.tensor([[-1 if np.isnan(box[0]) else 1 for box in boxes]])
        return task.loss(outputs, {"boxes": torch.tensor([boxes]), "labels": labels}).item()

    real, padding, outside = (4.0, 4, 20, 16), (np.nan,) * 4, (30.0, 0, 60, 20)
    assert loss(real, padding, outside) == pytest.approx(loss(real))
    assert loss(outside) == pytest.approx(loss(padding)) != loss(real)
