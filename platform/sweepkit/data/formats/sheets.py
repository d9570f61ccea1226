"""Tables that label images: a row names a file, and gives its class, a box or points."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from sweepkit.errors import InputError, suggest
from sweepkit.sample import Box, Object, Point

from .base import Format
from .cells import class_name, numbers
from .entry import Entry, split_named
from .grid import SUFFIXES, Grid, key, read_grid
from .source import Source
from .text import declared_size
from .tree import PICTURES, suffix

_FILE = "filename file filepath imagename imagepath imagefile image path img fname imageid name id"
_CLASS = "label class classname labelname category categoryname target species breed classid name"
_CORNERS = (
    "xmin ymin xmax ymax",
    "x1 y1 x2 y2",
    "x0 y0 x1 y1",
    "left top right bottom",
    "minx miny maxx maxy",
)
_STARTS = ("xmin ymin", "left top", "x y", "x1 y1", "bboxx bboxy", "boxx boxy")
_CENTRES = ("cx cy", "xcenter ycenter", "centerx centery", "xcentre ycentre", "xc yc")
_EXTENTS = ("bboxwidth bboxheight", "boxwidth boxheight", "bboxw bboxh", "w h", "width height")
_SIZES = ("imagewidth imageheight", "imgwidth imgheight", "imgw imgh", "width height")
# A coordinate's name: x3, 3_x, nose_x, "nose X" or noseX.
_AXIS = re.compile(r"(?i:([xy])(?:[\W_]+|(?=\d)|$)(.*))|(.*)(?:[\W_\d]([xyXY])|(?<=[a-z])([XY]))")


def _columns(grid: Grid, choices: tuple[str, ...]) -> list[int]:
    """The first set of names that the table has in full."""
    for names in choices:
        found = [index for name in names.split() if (index := grid.named(name)) is not None]
        if len(found) == len(names.split()):
            return found
    return []


def file_column(grid: Grid) -> int | None:
    pictures = [
        index
        for index in range(len(grid.names))
        if any(suffix(cells[index]) in PICTURES for _, cells in grid.rows[:20])
    ]
    named = grid.named(*_FILE.split())
    return named if named in pictures or not pictures else pictures[0]


def _class_column(source: Source, grid: Grid, taken: list[int | None]) -> int | None:
    if target := source.data.target:
        if (index := grid.named(key(target))) is None:
            hint = suggest(target, grid.names)
            raise InputError(f"data.target: {grid.path} has no column {target!r}. {hint}")
        return index
    named = (grid.named(name) for name in _CLASS.split())
    return next((index for index in named if index is not None and index not in taken), None)


def _group_column(source: Source, grid: Grid) -> int | None:
    """The column that `data.group` names. Anything else is a pattern for the file names."""
    group = source.data.group or ""
    if group in grid.names:
        return grid.names.index(group)
    return grid.named(key(group)) if re.fullmatch(r"[\w -]*[^\W_][\w -]*", group) else None


def _box_columns(grid: Grid) -> tuple[list[int], str]:
    if corners := _columns(grid, _CORNERS):
        return corners, "corners"
    for choices, style in ((_CENTRES, "centre"), (_STARTS, "start")):
        if (place := _columns(grid, choices)) and (extent := _columns(grid, _EXTENTS)):
            return place + extent, style
    return [], ""


def _boxes(grid: Grid, columns: list[int], style: str) -> list[Box | None]:
    boxes: list[Box | None] = []
    values = zip(*(numbers(grid, index) for index in columns), strict=True)
    for (line, _), row in zip(grid.rows, values, strict=True):
        if all(value is None for value in row):  # an image without objects
            boxes.append(None)
            continue
        if None in row:
            raise InputError(f"{grid.where(line, columns[row.index(None)])}: a number is missing.")
        x, y, a, b = (value or 0.0 for value in row)
        if style != "corners":
            x, y = (x - a / 2, y - b / 2) if style == "centre" else (x, y)
            a, b = x + max(a, 0), y + max(b, 0)
        boxes.append((x, y, a, b))
    return boxes


def _point_columns(grid: Grid, taken: list[int | None]) -> dict[str, tuple[int, int]]:
    """Pairs of columns by their names, or failing that, in their order: x, y, x, y."""
    free = [index for index in range(len(grid.names)) if index not in taken]
    axes: dict[str, dict[str, int]] = {}
    for index in free:
        if match := _AXIS.fullmatch(name := grid.names[index]):
            axis = match[1] or match[4] or match[5]
            point = key(name[1:] if match[1] else name[:-1])
            axes.setdefault(point, {})[axis.lower()] = index
    if pairs := {point: (each["x"], each["y"]) for point, each in axes.items() if len(each) == 2}:
        numbered = all(map(str.isdecimal, pairs))
        return {point: pairs[point] for point in sorted(pairs, key=int)} if numbered else pairs
    free = [index for index in free if re.fullmatch(r"(column |\D{0,8})\d+", grid.names[index])]
    free = free[len(free) % 2 :] if grid.has_header and free[:1] == [0] else free  # a row index
    count = 0 if len(free) % 2 else len(free) // 2
    return {str(point): (free[2 * point], free[2 * point + 1]) for point in range(count)}


@dataclass(frozen=True)
class _Layout:
    """Which columns hold what."""

    file: int
    split: int | None
    group: int | None
    label: int | None
    box: list[int]
    style: str
    size: list[int]
    points: dict[str, tuple[int, int]]


def _layout(source: Source, grid: Grid) -> _Layout | None:
    """None if the table does not label images for this task."""
    if (file := file_column(grid)) is None:
        return None
    split, group = grid.split_column(), _group_column(source, grid)
    box, style = _box_columns(grid)
    if source.labels == "points" and not {"xmin", "left", "bboxx", "boxx"} & {
        *map(key, grid.names)
    }:
        box = []  # x1, y1, x2, y2 are two points
    size = _columns(grid, _SIZES)
    size = [] if set(size) & set(box) else size
    label = _class_column(source, grid, [file, split, group])
    taken = [file, split, group, label, *box, *size]
    points = _point_columns(grid, taken) if source.labels == "points" else {}
    if source.labels == "classes" and label is None:
        free = [index for index in range(len(grid.names)) if index not in taken]
        free = free[1:] if len(free) == 2 and grid.names[free[0]] == "column 1" else free
        label = free[0] if len(free) == 1 else None
    if not {"classes": label is not None, "boxes": box, "points": points}[source.labels]:
        return None
    box = box * (source.labels != "classes")
    return _Layout(file, split, group, label, box, style, size, points)


def find(source: Source) -> list[Path]:
    if source.is_file:
        files = source.files(*SUFFIXES)
        # A lone table that fits no other format is read all the same, to say what it lacks.
        return [
            path
            for path in files
            if not source.locate(str(path.with_suffix("")), path) or fits(source, path)
        ]
    files = [path for path in source.files(*SUFFIXES) if "submission" not in path.name.lower()]
    return [path for path in files if fits(source, path)]


def fits(source: Source, path: Path) -> bool:
    try:
        return _layout(source, read_grid(path, sample=True)) is not None
    except InputError:
        return False


def read(source: Source, files: list[Path]) -> Iterator[Entry]:
    order: list[str] = []
    for path in files:
        grid = read_grid(path)
        if (layout := _layout(source, grid)) is None:
            raise InputError(
                f"{path} needs a column of image files and {_NEEDS[source.labels]}. "
                f"Its columns are: {', '.join(grid.names[:12])}."
            )
        order = order or list(layout.points)
        if set(order) == layout.points.keys():  # a second file may have them in another order
            layout = replace(layout, points={point: layout.points[point] for point in order})
        yield from _entries(source, grid, layout)


_NEEDS = {
    "classes": "one of classes, which data.target can name",
    "boxes": "columns named xmin, ymin, xmax and ymax, or x, y, width and height",
    "points": "pairs of columns such as x0, y0 or nose_x, nose_y",
}


def _points(grid: Grid, x: int, y: int) -> list[Point | None]:
    pairs = zip(numbers(grid, x), numbers(grid, y), strict=True)
    return [None if x is None or y is None else (x, y) for x, y in pairs]


def _entries(source: Source, grid: Grid, layout: _Layout) -> Iterator[Entry]:
    boxes = _boxes(grid, layout.box, layout.style) if layout.box else [None] * len(grid.rows)
    points = [_points(grid, x, y) for x, y in layout.points.values()]
    sizes = [numbers(grid, index) for index in layout.size]
    largest = max((max(each) for column in (boxes, *points) for each in column if each), default=2)
    entries: dict[object, Entry] = {}
    for at, (line, cells) in enumerate(grid.rows):
        file = cells[layout.file]
        name = None if layout.label is None else class_name(cells[layout.label]) or None
        if not file:
            source.skip(f"{source.name(grid.path)}:{line}", "the row names no image")
            continue
        stated = {
            "split": None if layout.split is None else split_named(cells[layout.split]),
            "size": declared_size(sizes[0][at], sizes[1][at]) if sizes else None,
            "fractions": largest <= 1.5,
        }
        # A bare name may be in the folder of every class.
        if source.labels == "classes" and name and "/" not in file and source.has_folder(name):
            file = f"{name}/{file}" if source.locate(f"{name}/{file}", grid.path) else file
        entry = source.entry(file, grid.path, **stated)
        if source.labels != "classes":
            entry = entries.setdefault((entry.image or entry.file, entry.split), entry)
        if layout.group is not None and (group := class_name(cells[layout.group]).casefold()):
            if entry.group not in (None, group):
                raise InputError(
                    f"{grid.where(line, layout.group)}: {file} is in the group {entry.group!r} on "
                    "an earlier line. data.group needs one value for each image."
                )
            entry.group = group
        if source.labels != "classes":
            if boxes[at] or points:
                entry.objects.append(Object(name, boxes[at], tuple(each[at] for each in points)))
        elif name is None:
            source.skip(entry.file, "no label")
        else:
            entry.label, entry.origin = name, f"{entry.origin}, line {line}"
            yield entry
    yield from entries.values()


FORMAT = Format(
    "csv", ("classes", "boxes", "points"), "a table with a column of image files", find, read
)
