"""Tars for each split, for programs that read the data with WebDataset or DALI themselves."""

from pathlib import Path

from sweepkit.data.shards.pack import pack, read_pictures
from sweepkit.data.shards.reader import ShardSet
from sweepkit.errors import InputError


def write_split_tars(shards: ShardSet, folder: Path) -> None:
    """train-00000.tar, its .idx and train.jsonl, and the same for val and test."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Give a new folder for the splits' tars.")
    folder.mkdir(parents=True, exist_ok=True)
    samples = shards.shards.samples
    pictures = read_pictures(shards.shards, samples)
    for name, split in shards.splits.items():
        items = ((samples[at], pictures[at] if pictures else None) for at in split.indexes)
        pack(folder, name, items)
