"""An export into an earlier one costs the user none of their work."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from sweepkit import api
from sweepkit.data.question import Question
from sweepkit.data.seen import Seen
from sweepkit.deploy import export, export_folder
from sweepkit.deploy.models import open_trained
from sweepkit.errors import InputError

V1 = Path(__file__).parents[1] / "stored" / "v1"
ROW = {"size": 20, "zone": "002", "weight": 1.5}


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained("tabular").exported, tmp_path / "export")


@pytest.fixture
def newer(trained):
    model = open_trained(Path(trained("tabular").result.model))
    next(model.network.head.parameters()).data *= 0.5
    return model


def test_a_newer_model_leaves_the_users_edits_and_files(folder, newer):
    own = {folder / name: b"# mine" for name in ("lambda_function.py", "predictor/mine.py")}
    for file, text in own.items():
        file.write_bytes(text)
    (folder / "README.md").unlink()
    (folder / "seen.json").unlink()
    before = api.load(folder).predict(ROW)
    export.export(newer, folder)
    assert api.load(folder).predict(ROW) != before and (folder / "README.md").exists()
    assert own.items() <= content(folder).items() and not (folder / "seen.json").exists()
    assert export_folder.check(folder, newer)  # and so may next week's


@pytest.mark.slow
def test_edits_that_cannot_be_kept_stop_the_export(folder, newer, monkeypatch):
    def refused(name, text):
        original = (folder / name).read_bytes()
        (folder / name).write_text(text)
        before = content(folder)
        with pytest.raises(InputError, match=f"your changes to {name}"):
            export.export(newer, folder)
        assert content(folder) == before
        (folder / name).write_bytes(original)

    metadata = json.loads((folder / "model.json").read_text())
    metadata["spec"]["threshold"] = 0.7
    refused("model.json", json.dumps(metadata))
    refused("model.onnx", "quantised")
    monkeypatch.setattr(export, "REQUIREMENTS", ("onnxruntime>=9",))
    refused("requirements.txt", "flask")


def test_an_unrelated_model_is_not_replaced(trained, folder, newer):
    task, before = newer.task, content(folder)
    renamed = type(task)(task.config.with_values({"sweep.name": "x"}), task.classes, task.fitted)
    unrelated = {
        "its task is tabular": open_trained(Path(trained("classify").result.model)),
        "its classes are": replace(newer, task=type(task)(task.config, "abc", task.fitted)),
        "another sweep.name": replace(newer, task=renamed, seen=Seen(frozenset("0"), frozenset())),
    }
    for why, model in unrelated.items():
        with pytest.raises(InputError, match=f"holds another model: .*{why}"):
            export.export(model, folder)
    assert content(folder) == before


@pytest.mark.slow
def test_an_export_of_version_1_is_replaced_unless_it_was_edited(tmp_path):
    folder, model = shutil.copytree(V1 / "export", tmp_path / "old"), V1 / "classify.safetensors"
    stored = (folder / "model.json").read_text()
    (folder / "model.json").write_text(stored.replace('"threshold": 0.0', '"threshold": 0.5'))
    with pytest.raises(InputError, match=r"your changes to model\.json"):
        api.export(model, folder, [V1 / "image.png"])
    (folder / "model.json").write_text(stored)
    (folder / "requirements.txt").write_text("onnxruntime>=1.20\nnumpy>=2.0\npillow>=11.0\n")
    api.export(model, folder, [V1 / "image.png"])
    assert (folder / "predict.py").exists()


TABLE = Question("tabular", "sold", ["no", "yes"], ["price", "town", "rooms"], 0)
PHOTOS = Question("classify", None, ["cat", "dog"], [], 0)


@pytest.mark.parametrize(
    ("question", "change", "same"),
    [
        (PHOTOS, {"classes": ["Cat", "Dog", "fox", "hen", "owl"]}, True),
        (PHOTOS, {"classes": ["cat", "hen"]}, False),
        (PHOTOS, {"target": "sick"}, False),
        (TABLE, {"target": "Sold", "columns": ["Price", "town", "rooms", "age"]}, True),
        (TABLE, {"target": "let"}, False),
        (TABLE, {"columns": ["price", "weight", "colour"]}, False),
        (TABLE, {"target": None}, True),
        (TABLE, {"target": None, "columns": ["price", "town", "sold"]}, False),
    ],
)
def test_what_counts_as_the_same_question(question, change, same):
    other = replace(question, **change)
    assert (question.differences(other) is None) == (other.differences(question) is None) == same
