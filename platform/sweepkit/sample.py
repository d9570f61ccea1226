"""One labelled image or table row, as shards store it and tasks see it.

Coordinates are continuous pixels of the upright image: its top-left corner is (0, 0), the centre
of its first pixel is (0.5, 0.5), and its bottom-right corner is (width, height). A box is
(x1, y1, x2, y2). This is the only convention inside the package.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

type LabelKind = Literal["classes", "boxes", "points", "table"]
SPLITS = ("train", "val", "test")

type Box = tuple[float, float, float, float]
type Point = tuple[float, float]
type Cell = float | str | None


@dataclass(frozen=True, slots=True)
class Object:
    """Something in an image. A point that was not labelled is None."""

    label: str | None = None
    box: Box | None = None
    points: tuple[Point | None, ...] = ()


@dataclass(frozen=True, slots=True)
class Sample:
    """`file` is the original's name relative to the source; for a row, "table.csv:LINE".

    Classes fill `label`; boxes and points fill `objects`; a table fills `row` and `label`.
    In a `row`, a numeric column holds floats, any other column text, and a missing value is None.

    `fingerprint` stands for the pixels or the row, whatever the name and the labels. Samples that
    show one thing have the same `group`, and are kept in one split. `copies` has the
    fingerprints that the same photo has or had in other sizes and encodings.
    """

    file: str
    width: int = 0
    height: int = 0
    label: str | None = None
    objects: tuple[Object, ...] = ()
    row: dict[str, Cell] = field(default_factory=dict)
    fingerprint: str = ""
    group: str = ""
    copies: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Sample":
        """The inverse of `dataclasses.asdict` and a trip through JSON."""
        objects = tuple(
            Object(
                item.get("label"),
                tuple(item["box"]) if item.get("box") else None,
                tuple(tuple(point) if point else None for point in item.get("points", ())),
            )
            for item in stored.get("objects", ())
        )
        return cls(**{**stored, "objects": objects})


def classes_of(sample: Sample) -> list[str]:
    """The sample's class, or that of each of its objects."""
    labels = [sample.label, *(item.label for item in sample.objects)]
    return [label for label in labels if label is not None]
