"""The manual's page on retraining: its own commands, in its order, and what it says of them."""

import itertools
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from sweepkit import api
from sweepkit.cli import app
from tests.support import TINY, write_photos

PAGE = Path(__file__).parents[1] / "docs" / "retraining.md"
SMALL = (*TINY, "train.epochs=6", "sweep.scheduler=none", "sweep.space={train.lr: [0.01, 0.03]}")
CLASSES = {"blue": "scratch", "green": "dent", "red": "rust"}
PER_CLASS = 30


def commands():
    blocks = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)
    return [shlex.split(line) for line in "".join(blocks).replace("\\\n", "").splitlines()]


def write_weeks(folder):
    """Two classes a week, and a third in the last. The photos are numbered as by one camera."""
    numbers = itertools.count(1)
    for week in range(1, 5):
        made = write_photos(folder / f"week{week}", PER_CLASS, seed=week)
        for colour, name in CLASSES.items():
            (made / colour).rename(made / name)
        if week < 4:
            shutil.rmtree(made / "rust")
        for photo in sorted(made.glob("*/*")):
            photo.rename(photo.with_stem(f"IMG_{next(numbers):04d}"))


def splits_of(weeks):
    shards = api.shard("classify", f"data.source=[{','.join(f'week{n}' for n in weeks)}]")
    return {x.fingerprint: name for name, split in shards.splits.items() for x in split.samples}


@pytest.mark.slow
def test_a_month_of_retraining(tracked_home, tmp_path, monkeypatch):
    write_weeks(tmp_path)
    monkeypatch.chdir(tmp_path)
    results = {}
    for program, name, *arguments in commands():
        assert program == "sweepkit"
        # In this process, so that PyTorch is imported once.
        done = CliRunner().invoke(
            app, [name, *arguments, *SMALL * (name == "sweep"), "--json"], catch_exceptions=False
        )
        assert done.exit_code == 0, done.stderr
        results.setdefault(name, []).append(json.loads(done.stdout))

    weeks, best = results["sweep"], None
    for version, result in enumerate(weeks, 1):
        entry, (low, high) = result["registered"], result["interval"]
        assert entry["uri"] == f"models:/parts/{version}" and entry["reason"]
        best = version if entry["moved"] else best
        assert int(entry["best"]) == best
        assert low <= result["test"] <= high and low < high
        assert isinstance(result["warnings"], list)
    assert best == 4  # it alone knows the new class
    assert api.load("models:/parts/4").spec.classes == sorted(CLASSES.values())

    splits = [splits_of(range(1, count + 1)) for count in range(1, 5)]
    for earlier, later in itertools.pairwise(splits):
        assert earlier.items() < later.items()
    tested = [list(each.values()).count("test") for each in splits]

    fresh, together, again = results["evaluate"]
    holder = int(weeks[1]["registered"]["best"]) - 1
    assert (fresh["seen"], fresh["samples"]) == (0, 2 * PER_CLASS)
    assert together["seen"] == len(splits[holder]) - tested[holder]
    assert together["seen"] + together["samples"] == len(splits[2])
    assert results["disk"][0]["freed"] > 0
    assert (again["seen"], again["samples"]) == (0, tested[3])
    assert again["value"] == pytest.approx(weeks[3]["test"], abs=0.03)

    (listed,), (compared,) = results["list"], results["compare"]
    versions = {int(each["version"]): each for each in listed["models"]}
    assert [versions[n]["test"] for n in range(1, 5)] == [result["test"] for result in weeks]
    assert [number for number, each in versions.items() if each["best"]] == [4]
    assert compared["samples"] == tested[3]
    low, high = compared["models"][0]["difference_interval"]
    assert (compared["best"], compared["real"]) == ("models:/parts/4", not low <= 0 <= high)

    assert int(results["promote"][0]["previous"]) == 4
    photo = min((tmp_path / "week4" / "rust").iterdir())
    first, exported = (
        api.load("models:/parts/1").predict(photo),
        api.load("parts-model").predict(photo),
    )
    assert exported == pytest.approx(first, abs=1e-3)
