import numpy as np
import pytest
import torch
from torchvision.ops import generalized_box_iou_loss

from sweepkit.errors import InputError
from sweepkit_tasks.boxes import overlap_loss
from tests.tasks.vision import SMALL_CNN, blobs, boxed, learn, task_for, write_scenes


def test_default_finds_and_names_the_object(tmp_path):
    source = write_scenes(tmp_path / "data", blobs(1, 14, 40), 80, (80, 60))
    settings = ("data.size=64x48", "options.width=24", "train.epochs=12", "train.lr=1e-2")
    scores, baseline = learn("localize", source, *SMALL_CNN, *settings)
    assert baseline["iou"] < 0.3
    assert scores["iou"] > 0.7
    assert scores["found"] > 0.8


def test_recipe_head_learns(tmp_path):
    source = write_scenes(tmp_path / "data", blobs(1, 20, 36), 160, (60, 60))
    settings = ("data.size=24", "train.epochs=15", "train.lr=2e-3", "train.schedule=cosine")
    scores, baseline = learn("raccoon-vgg16", source, *SMALL_CNN, *settings)
    assert scores["iou"] > baseline["iou"] + 0.2


def test_score_takes_the_largest_box_and_an_empty_overlap_is_zero():
    sample = boxed((60, 60, 70, 70), (0, 0, 40, 20))
    task = task_for("localize", [sample])

    def score(box, label="red"):
        guess = {"boxes": np.array([box]), "labels": np.array([task.class_ids[label]])}
        return task.score([guess, guess], [sample, boxed()])

    assert score((0, 0, 30, 20)) == {"iou": 0.75, "found": 1}
    assert score((0, 0, 30, 20), "blue") == {"iou": 0.75, "found": 0}
    assert score((60, 60, 70, 70)) == {"iou": 0, "found": 0}


def test_baseline_is_the_mean_box_in_shares_of_each_image():
    task = task_for("localize", [boxed((0, 0, 40, 40)), boxed((40, 80, 160, 160), size=(200, 200))])
    (guess,) = task.baseline([boxed(size=(10, 1000))])
    np.testing.assert_allclose(guess["boxes"], [[1, 200, 6, 600]])


def test_two_equal_candidates_give_one_of_them_and_not_their_mean():
    task = task_for("localize", [boxed((0, 0, 20, 20))], "data.size=160")
    outputs = torch.zeros(1, 16, 10, 10)
    outputs[0, 0, 1, 1], outputs[0, 0, 8, 8] = 20, 19.9
    box = task.decode(outputs)["boxes"][0, 0]
    assert ((box[:2] + box[2:]) / 2).tolist() == pytest.approx([24, 24], abs=3)


def test_a_box_that_is_inside_out_earns_no_negative_loss():
    task = task_for("raccoon-vgg16", [boxed((0, 0, 20, 20))], "options.loss=giou")
    outputs = torch.randn(200, 7, generator=torch.Generator().manual_seed(0))
    targets = {"boxes": torch.tensor([[[9.0, 9, 50, 50]]]), "labels": torch.tensor([[0]])}
    assert min(task.loss(row[None], targets) for row in outputs) > 0


def test_data_without_boxes_is_refused():
    with pytest.raises(InputError, match="no training image has a box"):
        task_for("localize", [boxed()])


def test_the_overlap_loss_and_its_gradient_equal_torchvisions():
    corners = torch.rand(2, 500, 2, 2, generator=torch.Generator().manual_seed(0)) * 50
    boxes, wanted = corners.cumsum(2).flatten(2)
    boxes.requires_grad_()
    ours, theirs = overlap_loss(boxes, wanted), generalized_box_iou_loss(boxes, wanted)
    assert ours.min() < 0.5 and ours.max() > 1.5
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), boxes) for x in (ours, theirs)))
