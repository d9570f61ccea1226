"""`predict` costs the user no file, and what it writes is never taken for data."""

import shutil

import pytest
from typer.testing import CliRunner

from sweepkit import api
from sweepkit.cli import app
from sweepkit.data.formats import find_images
from sweepkit.errors import InputError


def predict(*arguments):
    return CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def copies(trained, tmp_path):
    made = trained("classify")
    return (
        shutil.copytree(made.exported, tmp_path / "export"),
        shutil.copytree(made.source, tmp_path / "photos"),
    )


def test_the_output_replaces_no_model_photo_or_input(trained, copies, tmp_path):
    (export, photos), made = copies, trained("classify")
    model = shutil.copytree(made.result.model.rpartition("/")[0], tmp_path / "model")
    (labels := photos / "red" / "labels.csv").write_text("file,label\n1.jpg,red\n")
    (link := tmp_path / "answers.jsonl").symlink_to(photos / "blue" / "2.jpg")
    files = [export / name for name in ("model.onnx", "model.json", "predictor/web.py")]
    files += [*model.iterdir(), photos / "blue" / "1.jpg", labels, link]
    for file in files:
        before = file.read_bytes()
        with pytest.raises(InputError, match="--output"):
            predict(export, photos / "red", "-o", file)
        assert file.read_bytes() == before
    for output in (export / "answers.csv", photos / "red" / "answers.jsonl") * 2:
        predict(export, photos / "red", "-o", output)
        assert output.read_text().count(str(photos)) == 30


def test_earlier_answers_stay_when_every_input_fails(copies, tmp_path):
    (export, photos), output = copies, tmp_path / "answers.csv"
    predict(export, photos / "red", "-o", output)
    good = output.read_text()
    with pytest.raises(InputError, match="stays as it was"):
        predict(export, tmp_path / "misspelt", "-o", output)
    assert output.read_text() == good
    with pytest.raises(InputError, match="1 of 31"):
        predict(export, tmp_path / "misspelt", photos / "blue", "-o", output)
    assert "misspelt" in output.read_text()


@pytest.mark.parametrize("place", ["drawn", "red"])
def test_what_is_written_among_the_inputs_is_not_read_back(copies, place):
    export, photos = copies
    images, before = find_images(photos), api.shard("classify", f"data.source={photos}")
    predict(export, photos, "--pictures", photos / place, "-o", photos / "answers.csv")
    assert len([*photos.rglob("*.jpg"), *photos.rglob("*.png")]) == 2 * len(images)
    assert find_images(photos) == images
    assert api.shard("classify", f"data.source={photos}").hash == before.hash
    shutil.copy(images[0], taken := photos / place / "1-2.jpg")
    assert taken in find_images(photos)
