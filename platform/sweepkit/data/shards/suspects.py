"""Show the samples that may leak or be wrongly labelled, and write their list."""

import csv
from pathlib import Path

from sweepkit.data.shards.reader import ShardSet
from sweepkit.system import storage
from sweepkit.system.console import say
from sweepkit.system.spreadsheet import as_text

_COLUMNS = ("file", "split", "kind", "reason", "other")
_SHOWN = 8  # of each kind
_LINES = {
    "leak": "Leak? {file}, in {split}: {reason} as {other}",
    "label": "Label? {file}: {reason}",
}


def read(shards: ShardSet) -> list[dict[str, str]]:
    """`other` is the file in an earlier split for a leak, and the likelier class for a label."""
    return shards.manifest.get("suspects", [])


def table_of(shards: ShardSet) -> Path:
    """The whole list as a CSV file, written anew."""
    path = shards.file.with_suffix(".suspects.csv")
    with (
        storage.replacing(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        rows = ([as_text(each[name]) for name in _COLUMNS] for each in read(shards))
        csv.writer(file).writerows([_COLUMNS, *rows])
    return path


def show(shards: ShardSet) -> None:
    for kind, line in _LINES.items():
        for each in [each for each in read(shards) if each["kind"] == kind][:_SHOWN]:
            say(line.format(**each))
    if count := len(read(shards)):
        say(f"Suspected leaks and wrong labels ({count:,}): {table_of(shards)}")
