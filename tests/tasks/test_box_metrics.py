import math

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from sweepkit_tasks.box_metrics import average_precision


def random_boxes(rng, count):
    corners = rng.uniform(0, 60, (count, 2))
    return np.hstack([corners, corners + rng.uniform(15, 50, (count, 2))])


def crowded_image(rng):
    """True boxes that overlap; guesses that repeat, miss and misname them, with tied scores."""
    count = rng.integers(0, 8)
    truth = {"boxes": random_boxes(rng, count), "labels": rng.integers(0, 3, count)}
    copied = rng.integers(0, max(count, 1), 2 * count)
    near = truth["boxes"][copied] + rng.normal(0, 2, (len(copied), 4))
    strays = rng.integers(0, 3)
    labels = np.concatenate([truth["labels"][copied], rng.integers(0, 4, strays)])
    return truth, {
        "boxes": np.vstack([near, random_boxes(rng, strays)]),
        "labels": labels,
        "scores": np.sort(rng.random(len(labels)).round(2))[::-1],
    }


def as_coco(images):
    annotations = [
        {
            "image_id": number,
            "category_id": int(image["labels"][index]),
            "bbox": [*box[:2], *(box[2:] - box[:2])],
            "area": (box[2:] - box[:2]).prod(),
            "iscrowd": 0,
            "score": image["scores"][index] if "scores" in image else 1,
        }
        for number, image in enumerate(images)
        for index, box in enumerate(image["boxes"])
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": label} for label in range(4)],
        "annotations": [item | {"id": index + 1} for index, item in enumerate(annotations)],
    }
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_equals_pycocotools(seed):
    rng = np.random.default_rng(seed)
    truths, predictions = zip(*(crowded_image(rng) for _ in range(25)), strict=True)
    reference = COCOeval(as_coco(truths), as_coco(predictions), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    scores = average_precision(predictions, truths)
    assert 0.1 < scores["map"] < scores["ap50"] < 0.95
    assert [scores["map"], scores["ap50"]] == pytest.approx(reference.stats[:2], abs=1e-9)


def test_no_guess_scores_zero_and_no_truth_is_undefined():
    nothing = {"boxes": np.zeros((0, 4)), "labels": np.zeros(0, int), "scores": np.zeros(0)}
    one = {"boxes": np.array([[0.0, 0, 5, 5]]), "labels": np.array([0]), "scores": np.ones(1)}
    assert average_precision([nothing], [one]) == {"ap50": 0, "map": 0}
    assert math.isnan(average_precision([one], [nothing])["ap50"])
