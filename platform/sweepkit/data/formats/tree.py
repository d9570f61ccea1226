"""Listing folders, without the files that operating systems and editors leave in them."""

import hashlib
import json
import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sweepkit.errors import InputError
from sweepkit.portable.images import SUFFIXES
from sweepkit.system import storage

MAX_DEPTH = 64
JUNK = frozenset({"__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found"})
# Pictures that cannot be decoded here. They are listed as skipped rather than passed over.
PICTURES = SUFFIXES | {".heic", ".heif", ".jp2", ".jxl", ".dcm", ".dng", ".cr2", ".nef"}
OUTPUTS = ".sweepkit-outputs"  # lists what `predict` wrote in its folder, which is no data


def suffix(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def plain(name: str) -> str:
    """A name as any system would spell it: macOS stores accents apart from their letters."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def walk(folder: str, images_only: bool = False) -> Iterator[os.DirEntry[str]]:
    """Every file below `folder`, by name. Links are followed, except round in a circle.

    A search for images passes over folders that are closed to us: its labels will miss them.
    """
    home = str(storage.home())

    def below(path: str, above: tuple[str, ...]) -> Iterator[os.DirEntry[str]]:
        real = os.path.realpath(path)
        if real in above or (above and real == home):
            return
        if len(above) > MAX_DEPTH:
            raise InputError(f"{folder} has folders nested more than {MAX_DEPTH} deep.")
        try:
            with os.scandir(path) as listing:
                items = sorted(listing, key=lambda item: item.name)
        except OSError as error:
            if images_only and above:
                return
            raise InputError(f"{path} cannot be listed: {error.strerror}.") from None
        outputs = _outputs(path) if any(item.name == OUTPUTS for item in items) else {}
        for item in items:
            if item.name.startswith((".", "~$")) or item.name.lower() in JUNK:
                continue
            if (
                item.name in outputs
                and item.stat(follow_symlinks=False).st_size == outputs[item.name]
            ):
                continue
            if item.is_dir():
                yield from below(item.path, (*above, real))
            elif images_only and suffix(item.name) not in PICTURES:
                continue
            elif item.is_file() or item.is_symlink():  # a broken link is reported when it is read
                yield item

    return below(folder, ())


def note_output(file: Path, size: int) -> None:
    """Have `walk` pass over this file, until one of another size takes its name."""
    with file.with_name(OUTPUTS).open("a") as listing:
        listing.write(json.dumps({file.name: size}) + "\n")


def _outputs(folder: str) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for line in Path(folder, OUTPUTS).read_bytes().splitlines():
        with suppress(ValueError):  # cut short by a full disk
            sizes |= json.loads(line)
    return sizes


def find_images(folder: Path) -> list[Path]:
    """The images in a folder and its sub-folders, sorted."""
    return [Path(item.path) for item in walk(str(folder)) if suffix(item.name) in SUFFIXES]


def stamp(path: str, images_only: bool = False) -> str:
    """A key that changes whenever a file, or any file below a folder, does.

    The change time is part of it, since tools that copy or edit may restore the modification time.
    """
    key = hashlib.sha256()
    items: Iterable[os.DirEntry[str] | Path] = [Path(path)]
    if Path(path).is_dir():
        items = walk(path, images_only)
    for item in items:
        try:
            info = item.stat()
        except OSError:
            continue
        line = f"{os.fspath(item)} {info.st_size} {info.st_mtime_ns} {info.st_ctime_ns}\n"
        key.update(os.fsencode(line))
    return key.hexdigest()
