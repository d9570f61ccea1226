"""A split as a flat list of network inputs: windows cut from images, or rows, with targets."""

import hashlib
import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from sweepkit.data.shards.reader import Split
from sweepkit.portable.geometry import to_input
from sweepkit.portable.images import box_windows, open_image
from sweepkit.portable.outputs import by_sample
from sweepkit.portable.spec import Arrays, Spec
from sweepkit.system import storage
from sweepkit.task import Task


@dataclass(frozen=True)
class Examples:
    split: Split
    spec: Spec
    owners: np.ndarray  # [E] each example's sample, ascending
    windows: np.ndarray  # [E, 4] in image pixels
    targets: Arrays  # [E, ...] in input pixels
    key: str  # names the inputs: equal keys mean equal pixels or rows

    def __len__(self) -> int:
        return len(self.owners)

    def names(self, views: Sequence[int] = (0,)) -> np.ndarray | None:
        """uint64 [views * E]: equal for the same window of the same image, reflected the same way.

        A table's inputs have none, since they are scaled by what the training split holds.
        """
        if self.spec.columns:
            return None
        marks = np.array([int(each.fingerprint, 16) for each in self.split.samples], np.uint64)
        names = marks[self.owners]
        for numbers in (*self.windows.T, np.array(views)[:, None]):
            names = (names ^ numbers.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            names ^= names >> np.uint64(32)
        return names.ravel()

    def predictions(self, outputs: Arrays) -> list[Arrays]:
        """One prediction per sample, from the decoded outputs of all examples, or of the first."""
        count = len(next(iter(outputs.values())))
        samples = self.split.samples[: self.owners[count - 1] + 1]
        sizes = [(sample.width, sample.height) for sample in samples]
        return by_sample(self.spec, outputs, self.windows[:count], self.owners[:count], sizes)


def examples_of(split: Split, task: Task, training: bool = False) -> Examples:
    samples, spec = split.samples, task.spec()
    if spec.windows == "proposals":
        windows = proposals(split, spec.proposals)
    else:
        windows = [
            box_windows(spec, sample.width, sample.height, [item.box for item in sample.objects])
            for sample in samples
        ]
    if training:
        windows = [task.training_windows(*pair) for pair in zip(samples, windows, strict=True)]
    targets = _stack([task.targets(*pair) for pair in zip(samples, windows, strict=True)])
    owners = np.repeat(np.arange(len(samples)), [len(each) for each in windows])
    flat = np.concatenate(windows).astype(np.int64)
    if spec.size:
        targets = to_input(targets, flat, spec.size)
    positions = hashlib.sha256(owners.tobytes() + flat.tobytes()).hexdigest()
    key = storage.digest(split.key, positions, spec.size, spec.columns)
    return Examples(split, spec, owners, flat, targets, key)


def _stack(targets: Sequence[Arrays]) -> Arrays:
    stacked = {}
    for name, first in targets[0].items():
        arrays = [each[name] for each in targets]
        kind = first.dtype.kind
        if first.ndim > 1:
            longest = max(1, *(array.shape[1] for array in arrays))
            arrays = [_pad(array, longest, {"f": np.nan, "i": -1}.get(kind, 0)) for array in arrays]
        stacked[name] = np.concatenate(arrays, dtype=np.float32 if kind == "f" else None)
    return stacked


def _pad(array: np.ndarray, length: int, value: float) -> np.ndarray:
    padded = np.full((len(array), length, *array.shape[2:]), value, dtype=array.dtype)
    padded[:, : array.shape[1]] = array
    return padded


def proposals(split: Split, limit: int) -> list[np.ndarray]:
    """Each image's selective-search windows, found once for all splits of the shards."""
    from sweepkit.portable.proposals import propose

    key = storage.digest(2, split.shards.manifest["hash"], limit)
    path = storage.folder("proposals") / f"{key}.safetensors"

    def of_image(index: int) -> np.ndarray:
        return propose(open_image(io.BytesIO(split.image(index))), limit)

    marks = [sample.fingerprint for sample in split.samples]
    with FileLock(path.with_suffix(".lock")):
        try:
            stored = load_file(path)
        except (FileNotFoundError, SafetensorError):
            stored = {}
        if missing := {mark: index for index, mark in enumerate(marks) if mark not in stored}:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                stored |= zip(missing, pool.map(of_image, missing.values()), strict=True)
            with storage.replacing(path) as scratch:
                save_file({mark: each.copy() for mark, each in stored.items()}, scratch)
    return [stored[mark] for mark in marks]
