"""The INPUT arguments of `predict`: files, folders, tables and label files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from sweepkit.config.schema import DataConfig
from sweepkit.data.formats import find_images, grid, sheets
from sweepkit.data.formats.entry import Entry
from sweepkit.data.formats.registry import read_source
from sweepkit.data.formats.source import NO_IMAGE, Source
from sweepkit.data.shards.images import inspect
from sweepkit.data.shards.labels import upright
from sweepkit.errors import InputError
from sweepkit.portable.grid import BadTable, Table, model_rows
from sweepkit.portable.images import SUFFIXES
from sweepkit.portable.predictor import Boxed, Predictor
from sweepkit.portable.tables import BadRow
from sweepkit.sample import Box, LabelKind, Object

LABEL_FILES = (".xml", ".json")


@dataclass(frozen=True)
class Input:
    name: str
    content: Path | dict[str, str] | None = None
    boxes: Sequence[Box | None] = ()
    error: str | None = None  # why there is nothing to predict on

    @property
    def item(self) -> object:
        return Boxed(self.content, self.boxes) if self.boxes else self.content


def gather(predictor: Predictor, paths: Sequence[Path], images: Path | None = None) -> list[Input]:
    """In the order given. `images` is where the files that a table or label file names are."""
    found: list[Input] = []
    for path in paths:
        if not path.exists():
            found.append(Input(str(path), error="no such file or folder"))
        elif predictor.spec.columns:
            found += _rows(predictor.reader.names, path)
        elif path.is_dir():
            files = [Input(str(file), file) for file in find_images(path)]
            found += files or [Input(str(path), error="no images in this folder")]
        elif path.suffix.lower() in (*grid.SUFFIXES, *LABEL_FILES):
            try:
                found += list(_listed(predictor, path, images))
            except InputError as error:
                found.append(Input(str(path), error=str(error).replace("data.images", "--images")))
        else:
            found.append(Input(str(path), path))
    return found


def _rows(names: list[str], path: Path) -> list[Input]:
    """The rows as the file has them. What their cells mean is the predictor's to say."""
    try:
        if path.is_dir() or path.suffix.lower() in SUFFIXES:
            raise InputError("this model takes a table: a CSV, TSV, xlsx or Parquet file")
        found = grid.read_grid(path, wanted=names)
        rows = model_rows(Table(found.names, found.rows, found.has_header, found.faults), names)
    except (InputError, BadTable) as error:
        return [Input(str(path), error=str(error))]
    return [
        Input(f"{path}:{line}", error=str(row))
        if isinstance(row, BadRow)
        else Input(f"{path}:{line}", row)
        for line, row in rows
    ]


def _listed(predictor: Predictor, path: Path, images: Path | None) -> Iterator[Input]:
    """The images that a file names; for a model of points, with the boxes that it gives."""
    data = DataConfig(source=str(path), images=str(images) if images else None)
    is_table, wants_boxes = (
        path.suffix.lower() in grid.SUFFIXES,
        predictor.spec.windows == "objects",
    )
    kinds: list[LabelKind] = ["points", "boxes"] if wants_boxes else ["boxes"] * (not is_table)
    for kind in kinds:
        source = Source(data, kind, whole=True)
        try:
            if is_table and not sheets.fits(source, source.path):
                continue
            entries = read_source(source)[1]
        except InputError:
            if is_table or kind == kinds[-1]:
                raise
            continue
        if kind == "points" and is_table and _are_corners(predictor, entries):
            continue
        for entry in entries:
            assert entry.image
            found = Input(entry.image.path, Path(entry.image.path))
            yield _with_boxes(found, entry) if wants_boxes else found
        lost = (each for each in source.skipped if NO_IMAGE in each["reason"])
        yield from (Input(each["file"], error=each["reason"]) for each in lost)
        return
    source, table = Source(data, "classes", whole=True), grid.read_grid(path)
    if (column := sheets.file_column(table)) is None:
        raise InputError("the table has no column of image files")
    for name in dict.fromkeys(table.column(column)):
        file = source.locate(name, source.path)
        yield Input(file, Path(file)) if file else Input(name, error="no such image")


def _are_corners(predictor: Predictor, entries: Sequence[Entry]) -> bool:
    """The columns x1, y1, x2, y2 are a box, unless the model predicts just two points."""
    if any(item.box or len(item.points) != 2 for entry in entries for item in entry.objects):
        return False
    return len(predictor.predict(Image.new("RGB", (8, 8))).get("points", ())) != 2


def _with_boxes(found: Input, entry: Entry) -> Input:
    """Boxes are read as training reads them: scaled and turned to the upright image."""
    objects: list[Object] | None = entry.objects
    if entry.image and (entry.size or entry.fractions):
        if isinstance(picture := inspect(entry.image), str):
            return replace(found, error=picture)
        objects = upright(entry, picture, Counter())
    if objects is None:
        return replace(found, error=f"{entry.origin} declares another size than the image has")
    boxes = [item.box for item in objects]
    return replace(found, boxes=boxes) if any(boxes) else found
