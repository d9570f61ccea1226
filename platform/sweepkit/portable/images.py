"""From an image file to the network's input."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from .geometry import tiles
from .spec import Spec

MAX_PIXELS = 178_000_000  # just under the size that Pillow itself refuses
SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .bmp .gif .webp .tif .tiff .ppm .pgm .pbm .avif".split()  # noqa: SIM905
)
# Left to itself Pillow tries every format it knows, and some start other programs (EPS).
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF")


class BadImage(ValueError):
    """The file cannot be decoded; the message says why."""


def decode(source: Path | IO[bytes], max_pixels: int = MAX_PIXELS, side: int = 0) -> Image.Image:
    """All of a file's first frame, as it is stored.

    With `side`, a JPEG may come out smaller, down to that, which is quicker and still reads every
    byte. `info["size"]` is the size in the file.
    """
    try:
        with Image.open(source, formats=FORMATS) as image:
            if image.width * image.height > max_pixels:
                raise ValueError(f"{image.width}x{image.height} is over {max_pixels:,} pixels")
            image.info["size"] = image.size
            if side:
                image.draft(None, (side, side))
            image.load()
            image.getexif()  # read while the file is open; Pillow keeps the result
            return image
    except Image.UnidentifiedImageError:
        raise BadImage(f"not an image in a known format ({', '.join(FORMATS)})") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise BadImage(str(error) or type(error).__name__) from error


def as_seen(image: Image.Image) -> Image.Image:
    """The picture a person sees: upright, 8-bit RGB, on white where it is transparent."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F":  # floats from 0 to 1, which `convert` would leave black
        values = np.nan_to_num(np.asarray(image))
        image = Image.fromarray(values * 255) if values.max() <= 1 else image
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def open_image(source: Path | IO[bytes], max_pixels: int = MAX_PIXELS) -> Image.Image:
    return as_seen(decode(source, max_pixels))


def box_windows(
    spec: Spec, width: int, height: int, boxes: Sequence[Sequence[float] | None] = ()
) -> np.ndarray:
    """Integer windows [k, 4] for the specs that need no pixels to choose them.

    A window may reach past the image. An object without a box gets the whole image.
    """
    if spec.tile:
        return tiles(spec.tile, width, height)
    whole = (0, 0, width, height)
    if spec.windows != "objects" or not boxes:
        return np.array([whole], dtype=np.int64)
    windows = []
    for box in boxes:
        if box is None:
            windows.append(np.array(whole))
            continue
        low, high = np.reshape(box, (2, 2))
        centre, half = (low + high) / 2, np.maximum((high - low) * spec.margin / 2, 1)
        windows.append(np.rint([*(centre - half), *(centre + half)]))
    return np.array(windows, dtype=np.int64)


def crop_windows(image: Image.Image, windows: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """uint8 [k, height, width, 3]: each window stretched to `size`, black outside the image."""
    width, height = size
    crops = np.empty((len(windows), height, width, 3), dtype=np.uint8)
    for crop, window in zip(crops, map(tuple, windows.tolist()), strict=True):
        region = image if window == (0, 0, *image.size) else image.crop(window)
        crop[:] = np.asarray(region.resize((width, height), Image.Resampling.BILINEAR))
    return crops
