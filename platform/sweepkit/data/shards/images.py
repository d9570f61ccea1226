"""Decode every image once, and settle the bytes that the shards hold for it."""

import io
import os
import warnings
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from sweepkit.data import fingerprints
from sweepkit.data.formats.entry import Blob
from sweepkit.errors import InputError
from sweepkit.portable.images import BadImage, as_seen, decode
from sweepkit.system.pool import end_with
from sweepkit.system.storage import replacing

THUMBNAIL = 16
_LEAST_SIDE = 256  # of a JPEG that is decoded smaller; below it, copies' thumbnails drift apart
_MANY = 3000  # from here on, worker processes repay their start


class Picture(NamedTuple):
    """What is known of a decoded image. Its size is the upright one."""

    stored: Blob
    checksum: int  # of the stored bytes
    extension: str
    digest: str  # its fingerprint
    width: int
    height: int
    orientation: int
    thumbnail: bytes  # THUMBNAIL x THUMBNAIL RGB


def inspect(blob: Blob, scratch: Path | None = None) -> Picture | str:
    """The picture, or why there is none. One that needs new bytes gets them in `scratch`."""
    try:
        content = blob.read()
        image = decode(io.BytesIO(content), side=_LEAST_SIDE)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        extension = _kept_as(image, content, orientation)
        width, height = image.info["size"]
        if extension is None and image.size != (width, height):
            image = decode(io.BytesIO(content))
        image = as_seen(image)
    except BadImage as error:
        return f"unreadable image: {error}"
    except OSError as error:
        return f"unreadable image: {error.strerror}"
    if extension == "jpg":  # it may have been decoded at a fraction of its size
        digest = fingerprints.of_jpeg(content, orientation)
    else:
        digest = fingerprints.of_bytes(b"%dx%d" % image.size, image.tobytes())
    if extension is None and scratch:
        blob = _encode(image, scratch / f"{digest}.png")
        content = blob.read()
    if extension is None:
        width, height = image.size
    elif orientation in range(5, 9):  # on its side
        width, height = height, width
    details = (digest, width, height, orientation, _thumbnail(image))
    return Picture(blob, zlib.crc32(content), extension or "png", *details)


def stored_bytes(picture: Picture) -> bytes:
    """The bytes that were found to decode, and no others."""
    content = picture.stored.read()
    if zlib.crc32(content) != picture.checksum:
        raise InputError(f"{picture.stored.path} changed while it was being packed. Try again.")
    return content


def _kept_as(image: Image.Image, content: bytes, orientation: int) -> str | None:
    """The extension under which every decoder reads these bytes as Pillow does, if there is one."""
    if image.mode not in ("RGB", "L") or image.has_transparency_data:
        return None
    if image.format == "PNG":
        plain = content[24] == 8 and not getattr(image, "is_animated", False)  # the bit depth
        return "png" if plain and orientation == 1 and _is_tidy_png(content) else None
    if image.format not in ("JPEG", "MPO") or not _is_tidy_jpeg(content):
        return None
    if image.mode == "RGB" and image.info.get("adobe_transform") == 0:  # not stored as YCbCr
        return None
    if orientation != 1:  # Pillow also takes it from XMP, which DALI does not read
        exif = Image.Exif()
        exif.load(image.info.get("exif", b""))
        if exif.get(ExifTags.Base.Orientation) not in range(2, 9):
            return None
    return "jpg"


def _is_tidy_png(content: bytes) -> bool:
    """Pillow forgives a wrong checksum or a missing end, and DALI stops its pipeline at them."""
    try:
        Image.open(io.BytesIO(content), formats=["PNG"]).verify()
    except (OSError, SyntaxError):
        return False
    return content.rfind(b"IEND\xaeB`\x82") > 0


def _is_tidy_jpeg(content: bytes) -> bool:
    """Likewise for stray bytes between the segments that lead up to the first scan."""
    at = 2
    while at + 4 < len(content) and content[at] == 0xFF and 0xC0 <= content[at + 1] < 0xFF:
        if content[at + 1] == 0xDA:
            return True
        at += 2 + int.from_bytes(content[at + 2 : at + 4])
    return False


def _encode(image: Image.Image, path: Path) -> Blob:
    image = image.copy()  # of the pixels alone: a format's own class needs its `info` to save them
    image.info.clear()  # colour profiles and orientation tags no longer describe these pixels
    with replacing(path) as partial:
        image.save(partial, "PNG", compress_level=1, exif=b"")
    return Blob(str(path))


def _thumbnail(image: Image.Image) -> bytes:
    """Sampling a grid first keeps this far cheaper than the decoding, whatever the size."""
    if image.width * image.height > (4 * THUMBNAIL) ** 2:
        return image.resize((8 * THUMBNAIL,) * 2, Image.Resampling.NEAREST).reduce(8).tobytes()
    return image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX).tobytes()


def _inspect_chunk(blobs: Sequence[Blob], scratch: Path | None) -> list[Picture | str]:
    warnings.filterwarnings("ignore", module=r"PIL\.")  # odd metadata, large images
    return [inspect(blob, scratch) for blob in blobs]


def inspect_all(blobs: Sequence[Blob], scratch: Path | None) -> Iterator[Picture | str]:
    """`inspect` on all cores, in order."""
    from joblib import Parallel, delayed, parallel_config

    many = len(blobs) >= _MANY
    # Idle workers leave at once, since training needs their memory.
    processes = {"idle_worker_timeout": 2, "initializer": end_with, "initargs": (os.getpid(),)}
    pool = {"backend": "loky", **processes} if many else {"backend": "threading"}
    size = 128 if many else 8
    with parallel_config(**pool):
        run = Parallel(n_jobs=-1, return_as="generator", batch_size=1)
    starts = range(0, len(blobs), size)
    for chunk in run(delayed(_inspect_chunk)(blobs[at : at + size], scratch) for at in starts):
        yield from chunk
