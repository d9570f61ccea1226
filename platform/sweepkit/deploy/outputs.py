"""Where `predict` may write: over its own earlier answers, and never over a model or an input."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from sweepkit.data.formats.tree import note_output
from sweepkit.deploy.inputs import Input
from sweepkit.deploy.models import WEIGHTS
from sweepkit.errors import InputError
from sweepkit.portable import exported
from sweepkit.portable.images import SUFFIXES
from sweepkit.system import home, storage

ANSWERS = re.compile(rb'(\xef\xbb\xbf)?(\{"input": |input,|Id,Predicted\r?\n)')  # how they start
MODEL_FILES = (exported.METADATA, WEIGHTS, "MLmodel")


def check_output(output: Path, given: Sequence[Path], inputs: Sequence[Input]) -> None:
    """Refuse an --output that would cost the user something. `given` are the paths they named."""
    real = output.resolve()
    if real.name in MODEL_FILES and _is_model(real.parent):
        raise InputError(f"--output {output} is the name of one of a model's files.")
    if not output.exists():
        return
    if not output.is_file():
        raise InputError(f"--output {output} is no ordinary file. Leave it out to use stdout.")
    read = [*given, *(each.content for each in inputs)]
    if any(isinstance(each, Path) and each.exists() and real.samefile(each) for each in read):
        raise InputError(f"--output {output} would replace one of the inputs.")
    with real.open("rb") as file:
        start = file.read(4096)
    if start and not ANSWERS.match(start) and (what := _described(real, start, given)):
        raise InputError(f"--output {output} would replace {what}. Choose another name.")


def keep_from_data(output: Path, given: Sequence[Path]) -> None:
    """A training would take a table of answers in a folder of photos for their labels."""
    if _is_inside(real := output.resolve(), given):
        note_output(real, real.stat().st_size)


def _is_inside(file: Path, folders: Iterable[Path]) -> bool:
    return any(file.is_relative_to(each.resolve()) for each in folders)


def _described(file: Path, start: bytes, given: Sequence[Path]) -> str | None:
    """What a file is, if nobody would mean to replace it with answers."""
    if any(map(_is_model, file.parents[:2])):  # an export has its code one folder down
        return "one of a model's files"
    if b"\0" in start or file.suffix.lower() in SUFFIXES:
        return "a photo or another file that is not text"
    if _is_inside(file, given):
        return "a file in an input folder"
    parts = (storage.home() / name for name in (*home.KEPT, *home.REBUILDABLE))
    return "a file in SWEEPKIT_HOME" if _is_inside(file, parts) else None


def _is_model(folder: Path) -> bool:
    return any((folder / name).exists() for name in MODEL_FILES)
