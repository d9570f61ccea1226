"""Images with their objects' boxes, for predicting points where a label file has only boxes."""

from pathlib import Path

from sweepkit.config.schema import DataConfig
from sweepkit.errors import InputError
from sweepkit.formats.registry import read_source
from sweepkit.formats.source import NO_IMAGE, Source
from sweepkit.sample import Box

from .images import inspect
from .labels import upright


def image_boxes(path: Path, images: Path | None = None) -> list[tuple[Path, list[Box]]]:
    """Each image that a label file or folder names, in its order, with its boxes.

    They are in pixels of the upright image, and neither clipped nor dropped.
    """
    source = Source(DataConfig(source=str(path), images=str(images) if images else None), "boxes")
    _, entries = read_source(source)
    if missing := [each["file"] for each in source.skipped if NO_IMAGE in each["reason"]]:
        raise InputError(f"{path}: {len(missing)} images were not found, such as {missing[0]}.")
    found = []
    for entry in entries:
        assert entry.image is not None
        objects = entry.objects
        if (entry.fractions or entry.size) and not isinstance(picture := inspect(entry.image), str):
            if (moved := upright(entry, picture, source.repairs)) is None:
                raise InputError(f"{entry.origin} declares another size than {entry.file} has.")
            objects = moved
        found.append((Path(entry.image.path), [item.box for item in objects if item.box]))
    return found
