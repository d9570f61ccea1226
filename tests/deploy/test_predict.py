import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

from sweepkit import api
from sweepkit.errors import InputError
from tests.deploy.trained import lines_of
from tests.support import KINDS, run, run_json, write_photos


def test_bad_files_are_reported_and_the_rest_go_on(trained, tmp_path):
    made = trained("classify")
    folder = shutil.copytree(made.source / "red", tmp_path / "new")
    (folder / "10.jpg").write_bytes((folder / "1.jpg").read_bytes()[:300])
    done = run("predict", made.exported, folder, tmp_path / "absent.jpg", code=2)
    lines = {line.pop("input"): line for line in lines_of(done)}
    failed = {name for name, line in lines.items() if "error" in line}
    assert failed == {str(folder / "10.jpg"), str(tmp_path / "absent.jpg")}
    assert len(lines) == 32 and "Traceback" not in done.stderr
    model = api.load(made.result.model)
    for name in lines.keys() - failed:
        assert lines[name] == pytest.approx(model.predict(name), abs=1e-4)


def test_an_exported_folder_is_used_without_torch(trained):
    made = trained("classify")
    command = [sys.executable, "-X", "importtime", "-m", "sweepkit", "predict", made.exported]
    done = subprocess.run([*command, made.source], capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "onnxruntime" in imported and not imported & {"torch", "mlflow"}


def test_every_form_of_an_image_gives_upright_coordinates(trained, tmp_path):
    made = trained("localize")
    model, file = api.load(made.result.model), made.source.with_name("0.png")
    image, exif = Image.open(file), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    for form in (file.read_bytes(), image, np.asarray(image), tmp_path / "turned.png"):
        assert model.predict(form) == model.predict(file)
    doubled = model.predict(image.resize((image.width * 2, image.height * 2)))
    assert np.array(doubled["boxes"]) / 2 == pytest.approx(
        np.array(model.predict(file)["boxes"]), abs=1
    )


def test_pictures_show_the_answer_and_replace_no_file(trained, tmp_path):
    made = trained("localize")
    Image.open(made.source.with_name("0.png")).save(photo := tmp_path / "a.jpg")
    before = photo.read_bytes()
    (line,) = lines_of(run("predict", made.exported, photo, "--pictures", tmp_path))
    assert photo.read_bytes() == before
    drawn = Image.open(tmp_path / "a-2.jpg")
    _, y1, x2, y2 = np.array(line["boxes"][0]) * drawn.width / 72
    red, green, _ = drawn.getpixel((round(x2) - 1, round((y1 + y2) / 2)))
    assert red > 150 > green
    assert "would replace" in run("predict", made.exported, photo, "-o", photo, code=2).stderr


def test_a_label_file_gives_a_line_per_face_and_a_submission(trained, tmp_path):
    made = trained("keypoints")
    box = "<box top='0' left='{}' width='60' height='60'/>"
    images = "".join(
        f"<image file='{n}.png'>{box.format(70)}{box.format(0)}</image>" for n in (7, 2)
    )
    (faces := tmp_path / "faces.xml").write_text(f"<dataset><images>{images}</images></dataset>")
    command = ("predict", made.exported, "--images", made.source.parent)
    lines = lines_of(run(*command, faces))
    assert [(line["input"][-5:], line["box"][0]) for line in lines] == [
        ("7.png", 70), ("7.png", 0), ("2.png", 70), ("2.png", 0)
    ]  # fmt: skip
    truth = json.loads(made.source.read_bytes())["annotations"]
    wanted = np.reshape([truth[at]["keypoints"] for at in (15, 14, 5, 4)], (4, 5, 3))[..., :2]
    points = np.array([line["points"] for line in lines])
    assert np.linalg.norm(points - wanted, axis=-1).mean() < 6

    rows = list(csv.reader(io.StringIO(run(*command, faces, "--format", "kaggle").stdout)))
    assert rows == [["Id", "Predicted"], *([str(i), str(x)] for i, x in enumerate(points.flat))]
    (table := tmp_path / "faces.csv").write_text("file,x1,y1,x2,y2\n7.png,70,0,130,60\n")
    assert np.array(lines_of(run(*command, table))[0]["points"]) == pytest.approx(
        points[0], abs=0.02
    )
    (whole,) = lines_of(run(*command, made.source.with_name("7.png")))
    assert len(whole["points"]) == 5 and "box" not in whole

    faces.write_text(faces.read_text().replace("7.png", "lost.png"))
    run(*command, faces, "--format", "kaggle", "-o", tmp_path / "submission.csv", code=2)
    assert not (tmp_path / "submission.csv").exists()


def test_a_table_keeps_names_as_text_and_reports_its_bad_row(trained, tmp_path):
    made = trained("tabular")
    rows = ["zone,weight,size", "000,0,-3", "001,,10", "002,2,large", "002,2,24"]
    (table := tmp_path / "new.csv").write_text("\n".join(rows))
    run("predict", made.exported, table, "-o", tmp_path / "out.csv", code=2)
    found = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text())))
    assert [row["label"] for row in found] == [f"'{KINDS[0]}", KINDS[1], "", KINDS[2]]
    assert found[2]["input"].endswith("new.csv:4") and "'large'" in found[2]["error"]
    alone = api.load(made.result.model).predict({"zone": "001", "weight": None, "size": 10})
    assert float(found[1]["score"]) == pytest.approx(alone["score"], abs=1e-4)


@pytest.mark.parametrize("name", ["classify", "detect", "keypoints", "tabular"])
def test_evaluate_repeats_the_test_score(trained, name):
    made = trained(name)
    found = api.evaluate(made.result.model, made.source, split="test")
    assert found.value == pytest.approx(made.result.test, abs=0.02, rel=0.02)
    assert found.baselines == pytest.approx(made.result.baselines["test"])
    assert api.evaluate(made.exported, made.source).samples == made.shards.counts["test"]


def test_evaluate_counts_an_unknown_class_as_mistakes(trained, tmp_path):
    made = trained("classify")
    new = write_photos(tmp_path / "new", seed=5)
    shutil.rmtree(new / "green")
    (new / "blue").rename(new / "purple")
    answers = api.load(made.exported).predict_many((new / "red").iterdir())
    right = [answer["label"] == "red" for answer in answers]
    found = run_json("evaluate", made.exported, tmp_path / "new")
    assert (found["value"], found["unknown_classes"]) == (sum(right) / 60, ["purple"])
    assert found["seen"] == 0


def test_what_is_no_model_is_refused(tracked_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("no weights")
    for name in (tmp_path, "absent", "notes.txt", "models:/absent@best"):
        with pytest.raises(InputError):
            api.load(name)
    assert [each.name for each in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.gpu
def test_a_trained_model_predicts_on_the_gpu(trained):
    import torch

    made = trained("classify")
    files, before = sorted(made.source.glob("*/*")), torch.cuda.memory_allocated()
    model = api.load(made.result.model)
    assert torch.cuda.memory_allocated() > before
    pairs = zip(model.predict_many(files), api.load(made.exported).predict_many(files), strict=True)
    for ours, theirs in pairs:
        assert ours["score"] == pytest.approx(theirs["score"], abs=0.01)
