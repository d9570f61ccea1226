import ast
import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from sweepkit import patches
from tests.engine.support import assert_same, setup, trained
from tests.support import command
from tests.sweep.faulty import trials_in
from tests.sweep.watched import Watched, recording_proxy

ROOT = Path(__file__).parents[2]
# Documented by their libraries, though they look private.
PUBLIC = {"_exit", "_asdict", "_replace"}


@pytest.mark.slow
def test_with_every_patch_off_a_sweep_gives_the_same_and_calls_nobody(
    photos, tracked_home, tmp_path
):
    settings = ["model.name=resnet10t", "model.pretrained=false", "model.frozen=4", "data.size=32"]
    settings += ["train.epochs=3", "train.precision=bf16", "sweep.space={train.lr: [1e-4]}"]
    with recording_proxy() as (environment, requests):
        arguments = command("sweep", "classify", f"data.source={photos}", *settings, "--json")
        with (tmp_path / "out").open("w") as out, (tmp_path / "err").open("w") as err:
            environment[patches.SWITCH] = "all"
            process = subprocess.Popen(arguments, env=environment, stdout=out, stderr=err)
            watched = Watched(process).until()
    said = (tmp_path / "err").read_text()
    assert process.returncode == 0 and "nanobind" not in said, said
    assert json.loads((tmp_path / "out").read_text())["report"]
    assert requests == [] and watched.survivors() == []
    assert watched.listeners | watched.peers <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    workspace, config = setup(photos, *settings, "train.lr=1e-4", base=())
    (trial,) = trials_in(tracked_home)
    assert_same(trial["history"], trained(workspace, config, tmp_path / "patched").history, 0.02)


@pytest.mark.parametrize(
    ("release", "switch", "applies"),
    [
        ("2.16.3+cu130", "", True),
        ("2.11.0", "fused_adam", True),
        ("2.17.0a0", "", False),
        ("2.9.1", "", False),
        ("2.16.0", "fused_adam,cpu_tape", False),
        ("2.16.0", "all", False),
    ],
)
def test_a_patch_needs_a_known_release_and_can_be_switched_off(
    monkeypatch, release, switch, applies
):
    monkeypatch.setattr(patches, "is_known", patches.is_known.__wrapped__)
    monkeypatch.setattr(patches.metadata, "version", lambda library: release)
    monkeypatch.setenv(patches.SWITCH, switch)
    assert patches.applies("cpu_tape") == applies


def test_the_requirements_stop_at_the_last_known_release():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    bounds = {re.match(r"[\w-]+", each)[0]: each.partition(",<")[2] for each in required}
    for library, (_, (major, minor)) in patches.RELEASES.items():
        assert bounds[library] == f"{major}.{minor + 1}" and patches.is_known(library)


def test_private_names_of_libraries_appear_in_patches_alone():
    files = [*ROOT.glob("platform/**/*.py"), *ROOT.glob("tasks/**/*.py")]
    found = []
    for file in (each for each in files if each.parent.name != "patches"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        # What a file defines is its own.
        own = {getattr(node, "name", None) for node in nodes if not isinstance(node, ast.alias)}
        own |= {
            node.attr
            for node in nodes
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in ("self", "cls")
        }
        for node in nodes:
            names = [node.attr] if isinstance(node, ast.Attribute) else []
            if isinstance(node, ast.Import | ast.ImportFrom):
                dotted = [getattr(node, "module", "") or "", *(each.name for each in node.names)]
                names = ".".join(dotted).split(".")
            private = {name for name in names if re.fullmatch(r"_[^_].*", name)} - own - PUBLIC
            found += [f"{file.relative_to(ROOT)}:{node.lineno} {name}" for name in private]
    assert found == []
