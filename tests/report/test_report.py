import base64
import io
import shlex
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from sweepkit import api
from sweepkit.config.schema import Range
from sweepkit.report import examples, page, trials
from sweepkit.sample import Object, Sample
from tests.deploy.trained import TASKS
from tests.support import KINDS, TINY


class Page(HTMLParser):
    """The text and the tags that follow each id, up to the next."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.links, self.part = {None: ""}, {None: []}, [], None
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.part = attributes.get("id", self.part)
        self.text.setdefault(self.part, "")
        self.tags.setdefault(self.part, []).append(tag)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]

    def handle_data(self, text):
        self.text[self.part] += text


@pytest.mark.parametrize("name", TASKS)
def test_every_task_has_a_report_that_needs_no_other_file(trained, name):
    result = trained(name).result
    report = Page(result.report)
    assert (
        f"{result.val:.3f}" in report.text["scores"]
        and f"{result.test:.3f}" in report.text["scores"]
    )
    assert report.text["scores"].count("95% interval") == 2
    assert f"{result.interval[0]:.3f}" in report.text["scores"]
    assert ("classes" in report.text) == (name in ("classify", "tabular"))
    assert all(each in report.text["warnings"] for each in result.warnings)
    assert report.tags["curves"].count("polyline") == 3
    assert report.tags["worst"].count("figure") >= 2 <= report.tags["best"].count("figure")
    assert ("confusion" in report.text) == (name in ("classify", "tabular"))
    assert ("precision" in report.text) == (name in ("detect", "rcnn"))
    assert ("filters" in report.text) == (name != "tabular")
    assert all(link.startswith("data:") for link in report.links)


def test_class_names_stay_text(trained):
    report = Page(trained("tabular").result.report)
    assert all(name in report.text["confusion"] for name in KINDS)
    assert not any("img" in tags for tags in report.tags.values())


def test_the_command_reproduces_the_winner_and_holds_no_secret(tracked_home, photos, monkeypatch):
    monkeypatch.setenv("WHERE", str(photos))
    first = api.train("doorstep", "data.source=${oc.env:WHERE}", *TINY, "options.output=softmax")
    assert str(photos) not in Path(first.report).read_text()
    words = shlex.split(Page(first.report).text["command"].splitlines()[0])
    again, photo = api.train(*words[2:]), photos / "red" / "1.jpg"
    assert words[:3] == ["sweepkit", "train", "classify"] and again.model != first.model
    assert api.load(again.model).predict(photo) == api.load(first.model).predict(photo)


def test_a_failing_report_does_not_cost_the_model(tracked_home, photos, monkeypatch, capsys):
    monkeypatch.setattr(page, "write", lambda *_: 1 / 0)
    result = api.train("classify", f"data.source={photos}", *TINY)
    assert result.report is None and "ZeroDivisionError" in capsys.readouterr().err
    assert (
        api.load("models:/classify-photos@best").predict(photos / "red" / "1.jpg")["label"] == "red"
    )


def test_edges():
    rates = Range(1e-4, 1e-2, log=True)
    assert [trials.edge(x, rates) for x in (1.1e-4, 5e-4, 9e-3)] == ["lower", None, "higher"]
    assert [trials.edge(x, [4, 0, 2]) for x in (0, 2, 4)] == [None, None, "higher"]
    assert trials.edge("adam", ["adam", "sgd"]) is None


def test_marks_land_on_a_large_turned_photo():
    photo, exif, file = Image.new("RGB", (1200, 2400)), Image.Exif(), io.BytesIO()
    photo.paste("white", (300, 1500, 900, 2100))
    exif[ExifTags.Base.Orientation] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(file, "jpeg", exif=exif)
    sample = Sample("", 1200, 2400, objects=(Object(None, (300, 1500, 900, 2100)),))
    uri = examples._picture(file.getvalue(), sample, [])
    drawn = np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1])))).astype(int)
    white, green = (
        np.argwhere(mask) for mask in (drawn.min(2) > 220, drawn[..., 1] - drawn[..., 0] > 60)
    )
    assert [*green.min(0), *green.max(0)] == pytest.approx([*white.min(0), *white.max(0)], abs=5)
