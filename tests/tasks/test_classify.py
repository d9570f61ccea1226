import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from sklearn import metrics

from sweepkit.config.load import load
from sweepkit.portable.tables import encode
from sweepkit.sample import Sample
from sweepkit_tasks.class_metrics import class_scores
from sweepkit_tasks.classify import Classify
from sweepkit_tasks.tabular import Tabular
from tests.support import write_table
from tests.tasks.vision import learn


@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_scikit_learns(classes, seed):
    rng = np.random.default_rng(seed)
    truth = np.r_[np.arange(classes), rng.geometric(0.4, 80) % classes]
    votes = rng.integers(1, 4, (len(truth), classes)) + np.eye(classes)[truth]  # with many ties
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    guess = probabilities.argmax(axis=1)
    assert class_scores(probabilities, truth) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, guess),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, guess),
            "f1": metrics.f1_score(truth, guess, average="macro"),
            "auroc": metrics.roc_auc_score(np.eye(classes)[truth], probabilities),
        }
    )


def test_one_sigmoid_output_trains_with_binary_cross_entropy():
    task = Classify(load("doorstep"), ["other", "postman"], {})
    outputs, classes = torch.tensor([[-2.0], [0.5], [3.0]]), torch.tensor([0, 0, 1])
    expected = torch.nn.functional.binary_cross_entropy(outputs[:, 0].sigmoid(), classes.float())
    torch.testing.assert_close(task.loss(outputs, {"class": classes}), expected)
    torch.testing.assert_close(task.decode(outputs)["probabilities"][:, 1:], outputs.sigmoid())


def test_the_doorstep_recipe_learns_who_wears_the_red_jacket(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(150):
        name = "postman" if index % 3 == 0 else "other"
        ground = Image.fromarray(rng.integers(70, 150, (5, 8, 1), dtype=np.uint8).repeat(3, 2))
        scene = ground.resize((168, 95), Image.Resampling.BICUBIC)
        pen, x = ImageDraw.Draw(scene), int(rng.integers(20, 130))
        jacket = (210, 30, 30) if name == "postman" else (30, *rng.integers(30, 200, 2).tolist())
        pen.rectangle((x, 35, x + 24, 80), fill=jacket)
        pen.circle((x + 12, 25), 9, fill=(220, 180, 150))
        (tmp_path / "frames" / name).mkdir(parents=True, exist_ok=True)
        scene.save(tmp_path / "frames" / name / f"{index}.jpg")
    scores, baseline = learn("doorstep", tmp_path / "frames", "train.epochs=8")
    assert baseline["accuracy"] < 0.7 and scores["accuracy"] > 0.9


@pytest.mark.parametrize("name", ["tabular", "colors"])
def test_a_table_with_text_and_gaps_is_learned(tmp_path, name):
    scores, baseline = learn(name, write_table(tmp_path / "data" / "rows.csv"), "train.epochs=20")
    assert scores["accuracy"] > baseline["accuracy"] + 0.25


def test_the_encoding_is_fitted_on_the_rows_it_is_given():
    cells = [(1.0, "a", "Ann"), (3.0, "a", "Bob"), (None, "b", "Cy"), (None, "b", None)]
    rows = [dict(zip(("age", "town", "name"), row, strict=True)) for row in cells]
    train = [Sample("t.csv", label=str(i % 2), row=row) for i, row in enumerate(rows)]
    columns = Tabular.fit(load("tabular"), train)["columns"]
    later = [{"age": 4, "town": "b"}, {"age": None, "town": "new"}, {"age": 1e9, "town": None}]
    assert encode(columns, later).tolist() == [[2, 0, 0, 1], [0, 1, 0, 0], [10, 0, 0, 0]]
