"""`sweepkit predict`: answers as JSON lines or a table, and drawn on their images."""

import csv
import io
import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from sweepkit.data import drawing
from sweepkit.data.formats.tree import note_output
from sweepkit.deploy.inputs import Input
from sweepkit.errors import InputError
from sweepkit.portable.images import open_image
from sweepkit.portable.outputs import answers
from sweepkit.portable.predictor import Answer, Predictor
from sweepkit.system import storage
from sweepkit.system.console import say, tracked
from sweepkit.system.spreadsheet import as_text
from sweepkit.system.startup import keep_freed_memory

PICTURE_SIDES = (480, 2000)  # captions need room, and nobody needs a copy of every pixel


def predict(
    predictor: Predictor,
    inputs: Sequence[Input],
    form: str,
    output: Path | None = None,
    pictures: Path | None = None,
) -> int:
    """Write every input's lines. Returns how many inputs failed."""
    if pictures and predictor.spec.columns:
        raise InputError("--pictures: this model takes the rows of a table, which has no images.")
    keep_freed_memory()
    failed, warned = 0, list[str]()

    def lines() -> Iterator[Answer]:
        nonlocal failed
        results = _answered(predictor, inputs)
        if output or not sys.stdout.isatty():  # on a terminal the lines are their own progress
            results = tracked(results, "Predicting", len(inputs))
        for each, found in results:
            if "error" in found[0]:
                failed += 1
                say(f"{each.name}: {found[0]['error']}", "yellow")
            elif pictures and isinstance(each.content, Path):
                _draw(each.content, found, pictures)
            if "warnings" in found[0]:
                warned.append(f"{each.name}: {found[0]['warnings'][0]}")
            yield from ({"input": each.name, **answer} for answer in found)

    with _opened(output) as file:
        WRITERS[form](lines(), file)
        if output and failed == len(inputs) and output.exists() and output.stat().st_size:
            raise InputError(f"No input could be used, so {output} stays as it was.")
    if warned:
        say(f"{len(warned):,} of {len(inputs):,} inputs have warnings. {warned[0]}", "yellow")
    return failed


def _answered(
    predictor: Predictor, inputs: Sequence[Input]
) -> Iterator[tuple[Input, list[Answer]]]:
    predictions = predictor.predictions(each.item for each in inputs if not each.error)
    for each in inputs:
        if isinstance(prediction := each.error or next(predictions), str):
            yield each, [{"error": prediction}]
            continue
        found = answers(predictor.spec, prediction)
        for answer, box in zip(found, each.boxes, strict=False):
            answer["box"] = box
        yield each, found


@contextmanager
def _opened(output: Path | None) -> Iterator[IO[str]]:
    if output is None:
        yield sys.stdout
        return
    output = output.resolve()  # a link stays a link
    output.parent.mkdir(parents=True, exist_ok=True)
    with (
        storage.replacing(output) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def _draw(file: Path, found: list[Answer], folder: Path) -> None:
    """A picture never takes the place of a file: two inputs may have one name."""
    image = open_image(file)
    side = min(max(*image.size, PICTURE_SIDES[0]), PICTURE_SIDES[1])
    marks = [
        answer | {"boxes": [answer["box"]]} if answer.get("box") else answer for answer in found
    ]
    folder.mkdir(parents=True, exist_ok=True)
    names = (f"{file.stem}{f'-{n}' if n > 1 else ''}.jpg" for n in itertools.count(1))
    free = next(folder / name for name in names if not os.path.lexists(folder / name))
    drawing.picture(image, None, marks, side).save(picture := io.BytesIO(), "jpeg", quality=90)
    note_output(free, picture.tell())
    free.write_bytes(picture.getvalue())


def _json_lines(lines: Iterable[Answer], file: IO[str]) -> None:
    for line in lines:
        file.write(json.dumps(line) + "\n")


def _table(lines: Iterable[Answer], file: IO[str]) -> None:
    """A row per answer, or per box."""
    rows = [row for line in lines for row in _flat(line)]
    last = {"warnings": 1, "error": 2}
    names = sorted({name: 0 for row in rows for name in row}, key=lambda name: last.get(name, 0))
    writer = csv.writer(file)
    writer.writerow(names)
    writer.writerows([as_text(row.get(name)) for name in names] for row in rows)


def _flat(line: Answer) -> list[dict[str, Any]]:
    if "boxes" in line:
        found = zip(line["labels"], line["scores"], line["boxes"], strict=True)
        names = ("input", "label", "score", "xmin", "ymin", "xmax", "ymax")
        rows = [(line["input"], label, score, *box) for label, score, box in found]
        return [
            dict(zip(names, row, strict=False)) for row in rows or [(line["input"], *[None] * 6)]
        ]
    row = {name: value for name, value in line.items() if name not in ("box", "points")}
    if "warnings" in row:
        row["warnings"] = "; ".join(row["warnings"])
    row |= dict(zip(("xmin", "ymin", "xmax", "ymax"), line.get("box") or (), strict=False))
    for index, (x, y) in enumerate(line.get("points", ())):
        row |= {f"x{index}": x, f"y{index}": y}
    return [row]


def _kaggle(lines: Iterable[Answer], file: IO[str]) -> None:
    """A row per coordinate, numbered from 0: x then y of each point of each object."""
    found = list(lines)
    if any("error" in line for line in found):
        raise InputError("No submission was written: a missing input would shift every later Id.")
    if not all("points" in line for line in found):
        raise InputError("--format kaggle is for a model of points. Use --format csv.")
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(("Id", "Predicted"))
    writer.writerows(enumerate(x for line in found for point in line["points"] for x in point))


WRITERS = {"jsonl": _json_lines, "csv": _table, "kaggle": _kaggle}
