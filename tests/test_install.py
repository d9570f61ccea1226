"""`make` finds the Python that the project needs, or says at once how to get it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "infra" / "make-venv"


@pytest.fixture
def make_venv(tmp_path):
    """Runs the script where `python3` is another release, and `programs` are all there is."""
    (tools := tmp_path / "bin").mkdir()
    for name in ("cat", "dirname"):
        (tools / name).symlink_to(shutil.which(name))

    def run(**programs):
        for name, text in {"python3": "echo 3.15", **programs}.items():
            (tools / name).write_text(f"#!/bin/sh\n{text}\n")
            (tools / name).chmod(0o755)
        command = [SCRIPT, tmp_path / "venv"]
        return subprocess.run(command, env={"PATH": tools}, capture_output=True, text=True)

    return run


def test_without_that_python_it_stops_and_says_how(make_venv, tmp_path):
    done = make_venv()
    assert done.returncode == 2 and not (tmp_path / "venv").exists()
    assert all(words in done.stderr for words in ("Python 3.14", "Ray and onnxruntime", "uv"))


def test_an_environment_of_another_python_is_replaced(make_venv, tmp_path):
    (tmp_path / "venv" / "lib" / "python3.11").mkdir(parents=True)
    (tmp_path / "venv" / "pyvenv.cfg").touch()
    quickly = f'[ "$1" = -m ] && set -- "$@" --without-pip; exec {sys.executable} "$@"'
    assert make_venv(**{"python3.14": quickly}).returncode == 0
    assert [each.name for each in (tmp_path / "venv" / "lib").iterdir()] == ["python3.14"]
