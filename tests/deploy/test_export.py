import base64
import json
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from sweepkit import api
from sweepkit.deploy import export
from sweepkit.deploy.models import open_trained
from sweepkit.errors import InputError, SweepkitError
from tests.deploy.trained import TASKS, lines_of

# Training decodes with DALI and an export with Pillow, whose resizing differs a little.
TOLERANCE = 0.02  # of a score from 0 to 1; for an error in pixels, as a share of it

# Fails on any import that the export's requirements would not provide.
ALONE = """
import sys
from importlib.metadata import packages_distributions

given = open("requirements.txt").read().lower()
absent = {name for name, owners in packages_distributions().items()
          if not any(f"{owner.lower()}>=" in given for owner in owners)}
absent = absent - set(sys.stdlib_module_names) | {"sweepkit", "sweepkit_tasks"}
sys.modules.update(dict.fromkeys(absent - set(sys.modules)))
sys.path.insert(0, ".")
"""
PREDICT = """
import csv, json
from predictor.exported import load
from predictor.predictor import Boxed

root, samples = json.load(sys.stdin)
model = load()
if model.spec.columns:
    rows = list(csv.DictReader(open(f"{root}/rows.csv")))
    items = [rows[int(each["file"].split(":")[1]) - 2] for each in samples]
else:
    items = [Boxed(f"{root}/{s['file']}", [o["box"] for o in s["objects"]]) for s in samples]
print(json.dumps([{k: v.tolist() for k, v in each.items()} for each in model.predictions(items)]))
"""


def alone(folder, code, given=""):
    command = [sys.executable, "-B", "-I", "-c", ALONE + code]
    done = subprocess.run(command, input=given, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("name", TASKS)
def test_export_scores_on_the_original_files_what_training_reported(trained, name):
    made = trained(name)
    task = open_trained(Path(made.result.model)).task
    root = made.source if made.source.is_dir() else made.source.parent
    for split, reported in (("val", made.result.val), ("test", made.result.test)):
        samples = made.shards.splits[split].samples
        given = json.dumps([str(root), [asdict(each) for each in samples]])
        (found,) = lines_of(alone(made.exported, PREDICT, given))
        scores = task.score([{k: np.array(v) for k, v in each.items()} for each in found], samples)
        assert scores[task.metric] == pytest.approx(reported, abs=TOLERANCE, rel=TOLERANCE)
        # Or else a model that had learnt nothing would pass.
        assert reported != pytest.approx(made.result.baselines[split][task.metric], abs=0.1)


def test_script_and_lambda_handler_answer_like_the_trained_model(trained):
    made = trained("classify")
    photo = made.source / "red" / "1.jpg"
    wanted = api.load(made.result.model).predict(photo)
    events = [
        {"body": base64.b64encode(photo.read_bytes()).decode(), "isBase64Encoded": True},
        {"body": "no image"},
    ]
    code = f"""
import json, predict, lambda_function
predict.main([{str(photo)!r}])
for event in json.load(sys.stdin):
    print(json.dumps(lambda_function.lambda_handler(event, None)))
"""
    line, good, bad = lines_of(alone(made.exported, code, json.dumps(events)))
    assert line == pytest.approx({"input": str(photo), **wanted}, abs=1e-4)
    assert json.loads(good["body"]) == pytest.approx(wanted, abs=1e-4)
    assert (good["statusCode"], bad["statusCode"]) == (200, 400)


def test_export_holds_no_path_of_this_machine(trained):
    made = trained("classify")
    content = b"".join(file.read_bytes() for file in made.exported.rglob("*") if file.is_file())
    for path in (made.source, made.home, sys.prefix, Path(api.__file__).parent):
        assert str(path).encode() not in content


def test_export_that_differs_fails_and_leaves_the_earlier_one(trained, tmp_path, monkeypatch):
    made = trained("tabular")
    folder = shutil.copytree(made.exported, tmp_path / "export")
    (folder / "notes.txt").write_text("mine")
    write = export._write_network

    def write_another(model, path):
        other = open_trained(Path(made.result.model))
        next(other.network.head.parameters()).data *= 0.9
        write(other, path)

    with monkeypatch.context() as patch:
        patch.setattr(export, "_write_network", write_another)
        with pytest.raises(SweepkitError, match="differ from the trained model's"):
            api.export(made.result.model, folder)
    assert (folder / "model.onnx").read_bytes() == (made.exported / "model.onnx").read_bytes()
    assert api.export(made.result.model, folder, [made.source]).samples == 256
    assert (folder / "notes.txt").read_text() == "mine"


def test_boxes_are_compared_whatever_their_order():
    rng = np.random.default_rng(0)
    ours = {"scores": np.array([[0.9, 0.9, 0.5]]), "labels": np.array([[0, 1, 0]])}
    ours["boxes"] = rng.random((1, 3, 4))
    assert export._difference(ours, {k: v[:, [1, 0, 2]] for k, v in ours.items()}) == 0
    assert export._difference(ours, ours | {"boxes": ours["boxes"] + 0.01}) > export.TOLERANCE
    assert export._difference(ours, ours | {"labels": 1 - ours["labels"]}) > export.TOLERANCE


def test_export_refuses_a_folder_of_other_files(trained, tmp_path):
    (tmp_path / "predict.py").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        api.export(trained("tabular").result.model, tmp_path)
    assert (tmp_path / "predict.py").read_text() == "mine"


def test_a_later_format_and_a_damaged_network_are_refused(trained, tmp_path):
    folder = shutil.copytree(trained("tabular").exported, tmp_path / "export")
    (folder / "model.onnx").write_bytes(b"cut short")
    with pytest.raises(InputError, match="cannot be loaded"):
        api.load(folder)
    (folder / "model.json").write_text('{"version": 3}')
    with pytest.raises(InputError, match="format version 3"):
        api.load(folder)
