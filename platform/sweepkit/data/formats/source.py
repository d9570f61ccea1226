"""The user's files: which there are, which image a label means, and what was left out."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from sweepkit.config.schema import DataConfig
from sweepkit.errors import InputError
from sweepkit.sample import LabelKind

from .entry import Blob, Entry, split_named, split_of
from .tree import PICTURES, plain, stamp, suffix, walk

if TYPE_CHECKING:
    from .table_rows import ModelTable, TableFile

NO_IMAGE = "no image was found for this label"
_IMAGE_FOLDER = re.compile(r"(jpeg)?(images?|imgs?|photos?|pictures?|pics|frames)", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r"annot|label|anns?$|xml|csv|json|^data$|^gt$", re.IGNORECASE)


def existing(key: str, value: str | None) -> Path:
    """The absolute path that a config key names."""
    if not value:
        raise InputError(f"{key} is not set. Add {key}=PATH, with a folder or a label file.")
    path = Path(os.path.abspath(Path(value).expanduser()))  # noqa: PTH100 - links keep their names
    if not path.exists():
        raise InputError(f"{key}: {path} does not exist.")
    return path


class Source:
    """`data.source`, as formats see it. It remembers what was looked at, to notice changes."""

    def __init__(
        self,
        data: DataConfig,
        labels: LabelKind,
        whole: bool = False,
        model_table: "ModelTable | None" = None,
    ) -> None:
        self.data, self.labels = data, labels
        self.whole = whole  # the samples are to be scored, not learnt from
        self.model_table = model_table  # how the model that is to score a table reads it
        self.tables: list[TableFile] = []
        self.doubtful: list[tuple[Entry, list[str]]] = []  # rows, and that model's warnings
        self.path = existing("data.source", data.source)
        self.is_file = not self.path.is_dir()
        self.root = self.path.parent if self.is_file else self.path
        self.image_root = existing("data.images", data.images) if data.images else self.root
        if not self.image_root.is_dir():
            raise InputError(f"data.images: {self.image_root} is a file, and must be a folder.")
        self.stamps: dict[tuple[str, bool], str] = {}
        self.skipped: list[dict[str, str]] = []
        self.harmless = 0  # how many of the skipped are no sign of a wrong path
        self.notes: list[str] = []
        self.repairs: Counter[str] = Counter()
        self._listings: dict[tuple[Path, bool], list[str]] = {}
        self._indexes: dict[Path, _Index] = {}
        self.watch(self.path)

    def watch(self, path: Path, images_only: bool = False) -> Path:
        """Make the shards stale when this file or folder changes, appears or goes."""
        covered = any((str(each), False) in self.stamps for each in (path, *path.parents))
        if not covered and (str(path), images_only) not in self.stamps:
            self.stamps[str(path), images_only] = stamp(str(path), images_only)
        return path

    def listing(self, folder: Path, images_only: bool = False) -> list[str]:
        if (folder, images_only) not in self._listings:
            items = walk(str(self.watch(folder, images_only)), images_only)
            self._listings[folder, images_only] = [item.path for item in items]
        return self._listings[folder, images_only]

    def files(self, *suffixes: str) -> list[Path]:
        """The source's files with one of these endings."""
        paths = [str(self.path)] if self.is_file else self.listing(self.root)
        return [Path(path) for path in paths if suffix(path) in suffixes]

    def images(self, folder: Path) -> list[str]:
        return self.listing(folder, images_only=True)

    def name(self, path: Path | str) -> str:
        """A file's name in samples and messages: the same wherever the data is kept."""
        path = str(path)
        for root in (self.image_root, self.root):
            if path.startswith(prefix := f"{root}{os.sep}"):
                return plain(path.removeprefix(prefix).replace(os.sep, "/"))
        return plain(os.path.relpath(path, self.root).replace(os.sep, "/"))

    def skip(self, file: str, reason: str, harmless: bool = False) -> None:
        self.skipped.append({"file": file, "reason": reason})
        self.harmless += harmless

    def entry(self, name: str, label_file: Path, **labels: Any) -> Entry:
        """The entry for an image that `label_file`, which covers many images, calls `name`."""
        origin = self.name(label_file)
        split = labels.pop("split", None) or split_of(origin.split("/"))
        return self._entry(name, self.locate(name, label_file, split), origin, split, labels)

    def entry_beside(self, label_file: Path, stated: str = "", **labels: Any) -> Entry:
        """The entry for the image that has the label file's name, or else the `stated` one.

        Files get renamed after labelling, so the name inside a label file comes second.
        """
        origin = self.name(label_file)
        split = split_of(origin.split("/")[:-1])
        found = self.locate(str(label_file.with_suffix("")), label_file, split)
        if not found and stated:
            found = self.locate(stated, label_file, split)
        return self._entry(origin, found, origin, split, labels)

    def _entry(
        self, name: str, found: str | None, origin: str, split: str | None, labels: dict[str, Any]
    ) -> Entry:
        if found is None:
            return Entry(name, origin, split=split, **labels)
        return Entry(self.name(found), origin, Blob(found), split=split, **labels)

    def locate(self, name: str, label_file: Path, split: str | None = None) -> str | None:
        """The image that a label means. Its name may come from another machine, or lack its end."""
        name = plain(name.strip().replace("\\", "/"))
        for folder in self._places:
            for spelling in dict.fromkeys((name, unquote(name))):
                found = self._index(folder).best(spelling, label_file, split)
                if len(found) > 1:
                    raise InputError(
                        f"{label_file}: {name!r} could be {self.name(found[0])} or "
                        f"{self.name(found[1])}. Give the full name with its folder, or set "
                        "data.images to the folder that is meant."
                    )
                if found:
                    return found[0]
        if not self.data.images and suffix(name) in PICTURES:
            direct = Path(os.path.normpath(label_file.parent / name))
            if "/" in name and os.path.isfile(self.watch(direct)):  # noqa: PTH113 - never raises
                return str(direct)
        return None

    def has_folder(self, name: str) -> bool:
        """Whether images lie in a folder of this name."""
        return _folded(name) in self._index(self.image_root).folders

    def _index(self, folder: Path) -> "_Index":
        if folder not in self._indexes:
            self._indexes[folder] = _Index(self.images(folder))
        return self._indexes[folder]

    @cached_property
    def _places(self) -> list[Path]:
        """The source's own folder, and for a folder of labels the usual places beside it."""
        places = [self.image_root]
        for folder in () if self.data.images else (self.root, self.root.parent):
            if not _LABEL_FOLDER.search(folder.name) or len(self.images(self.root)) > 1:
                continue
            inner, wanted = self.root.relative_to(folder), split_named(self.path.name)
            beside = [
                each / inner if (each / inner).is_dir() else each
                for each in sorted(folder.parent.iterdir())
                if _IMAGE_FOLDER.fullmatch(each.name)
                or (wanted and split_named(each.name) == wanted)
            ]
            places += [each for each in beside if each.is_dir()]
        return places

    def searched_images(self) -> list[str]:
        """Every image in the folders where labels' images were looked for."""
        return [path for folder in self._indexes for path in self.images(folder)]


class _Index:
    """Images by the last parts of their paths, with and without their ending."""

    def __init__(self, paths: list[str]) -> None:
        self.by_name: dict[str, list[str]] = defaultdict(list)
        self.by_folder: dict[tuple[str, str], list[str]] = defaultdict(list)
        for path in paths:
            *_, folder, name = _parts(_folded(path))
            for key in (name, name.rpartition(".")[0]):
                self.by_name[key].append(path)
                self.by_folder[folder, key].append(path)
        self.folders = {folder for folder, _ in self.by_folder}
        # Only the parts in which the paths differ can tell one split's images from another's.
        self.start = len(os.path.commonpath(paths)) if paths else 0
        self.splits = {self.split(path) for path in paths}

    def split(self, path: str) -> str | None:
        return split_of(_parts(path[self.start :])[:-1])

    def best(self, name: str, label_file: Path, split: str | None) -> list[str]:
        """The images that fit `name` best; several if it is ambiguous."""
        *_, folder, last = ["", *_folded(name).split("/")]
        keys = [last, last.rpartition(".")[0]] if suffix(last) in PICTURES else [last]
        found: list[str] = []
        for key in keys:
            # A missing a/1.jpg is not b/1.jpg, and train's 1.jpg is not test's.
            found = self.by_folder.get((folder, key), [])
            if not found and (folder not in self.folders or self._is_own(folder, label_file, name)):
                found = self.by_name.get(key, [])
            if split and split in self.splits and folder not in self.folders:
                found = [path for path in found if self.split(path) in (split, None)]
            if found:
                break
        if len(found) < 2:
            return found
        ranks = [self._rank(path, name, label_file, split) for path in found]
        top = max(ranks)
        return [path for path, rank in zip(found, ranks, strict=True) if rank == top]

    def _is_own(self, folder: str, label_file: Path, name: str) -> bool:
        """Whether `folder` just holds the label file, above the folders of all other images."""
        return name.startswith(str(label_file.parent)) and len(str(label_file.parent)) <= self.start

    def _rank(self, path: str, name: str, label_file: Path, split: str | None) -> tuple[int, ...]:
        parts, wanted, near = _parts(path), name.split("/"), _parts(str(label_file))[:-1]
        return (
            parts[:-1] == _parts(os.path.normpath(label_file.parent / name))[:-1],
            sum(parts[-count:-1] == wanted[-count:-1] for count in range(2, len(wanted) + 1)),
            split is not None and self.split(path) == split,
            len(set(parts[:-1]) & {*near, *wanted[:-1], label_file.stem}),
            wanted[-1] in (parts[-1], parts[-1].rpartition(".")[0]),
            bool(_IMAGE_FOLDER.fullmatch(parts[-2])),  # rather than the masks of the same name
        )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).lower()


def _parts(path: str) -> list[str]:
    return plain(path).split(os.sep)  # noqa: PTH206 - pathlib is too slow for every image
