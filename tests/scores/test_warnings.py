import numpy as np
import pytest

from benchmarks.intervals import answered, task_of
from sweepkit.cli.summary import class_table
from sweepkit.sample import Sample
from sweepkit.scores.giveaways import giveaways
from sweepkit.scores.scorecard import scorecard
from sweepkit.scores.warnings import score_warnings

TASK = task_of("classify", "accuracy")


def warned(truth, right, task=TASK):
    card = scorecard(task, *answered(truth, right))
    return " ".join(score_warnings(task, {"val": card, "test": card}, []))


@pytest.mark.parametrize(
    ("count", "right", "words"),
    [
        (100, 45, "is no better than the trivial baseline"),
        (100, 54, "may be no better than the trivial baseline"),
        (100, 80, ""),
        (100, 100, "suspiciously perfect"),
        (14, 14, ""),
    ],
)
def test_too_low_and_too_high_scores_are_doubted(count, right, words):
    found = warned(np.arange(count) % 2, np.arange(count) < right)
    assert words in found and bool(found) == bool(words)


def test_absent_and_scarce_classes_are_named():
    place = np.arange(60)
    assert "No test sample has the class '1'" in warned(place * 0, place < 50)
    found = warned((place < 2).astype(int), place < 50, task_of("classify", "balanced_accuracy"))
    assert "only one or two samples of '1'" in found


def test_recall_and_precision():
    place = np.arange(20)
    card = scorecard(TASK, *answered((place < 4).astype(int), (place < 3) | (place >= 7)))
    assert card.classes["1"] == {"samples": 4, "recall": 3 / 4, "precision": 3 / 6}


def test_of_many_classes_the_worst_are_printed():
    classes = {
        f"c{n}": {"samples": 9, "recall": 1 - n / 300, "precision": None} for n in range(300)
    }
    lines = class_table(classes).splitlines()
    assert len(lines) == 12 and lines[1].split()[0] == "c299" and "300 classes" in lines[-1]


def test_columns_that_give_the_label_away():
    chance = np.random.default_rng(0)
    one, other = chance.integers(3, size=(2, 400)).astype(float)
    labels, noise = one + other == 0, chance.normal(size=400)
    columns = {"one": one, "other": other, "noise": noise, "hint": noise / 2 + labels}
    columns |= {"word": np.where(labels, "yes", None), "measure": 9.0 * labels + noise}
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    samples = [Sample("", label=str(x), row=row) for x, row in zip(labels, rows, strict=True)]
    assert giveaways(samples, [*columns]) == [("word",), ("measure",)]
    assert [{*pair} for pair in giveaways(samples, [*columns][:4])] == [{"one", "other"}]
    assert giveaways(samples, ["one", "noise", "hint"]) == []
