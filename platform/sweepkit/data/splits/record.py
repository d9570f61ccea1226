"""The record of the split that each sample was given. It is kept: nothing can rebuild it.

It is one SQLite file in SWEEPKIT_HOME for all data sets, and holds no path, so the data and the
home may both move. Beside each fingerprint is enough to recognise the sample in another form.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from sweepkit.data.splits.earlier import Cells
from sweepkit.errors import StorageError
from sweepkit.system import storage

VERSION = 1
WAIT = 3600  # seconds, for another command's turn
_TABLES = (
    # `settings` are those that a split depends on, apart from the seed.
    "splits (seed TEXT, settings TEXT, fingerprint TEXT, split TEXT,"
    " UNIQUE (fingerprint, seed, settings))",
    # `earlier` is the photo that this one was saved again from, if any.
    "photos (fingerprint TEXT PRIMARY KEY, thumbnail BLOB, earlier TEXT)",
    "rows (columns TEXT, fingerprints TEXT, cells BLOB)",
    "carried (shards TEXT PRIMARY KEY)",  # the version 1 shards whose splits were taken over
)


class Record:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._run, self._run_many = database.execute, database.executemany

    def splits(self, seed: int) -> dict[str, dict[str, str]]:
        """By fingerprint, the split under each of the settings, the latest last."""
        found: dict[str, dict[str, str]] = {}
        query = "SELECT fingerprint, settings, split FROM splits WHERE seed = ? ORDER BY rowid"
        for fingerprint, settings, split in self._run(query, [str(seed)]):
            found.setdefault(fingerprint, {})[settings] = split
        return found

    def add_splits(self, seed: int, splits: Iterable[tuple[str, str, str]]) -> None:
        """Each is the settings, a fingerprint and its split."""
        rows = ((str(seed), *each) for each in splits)
        self._run_many("REPLACE INTO splits VALUES (?, ?, ?, ?)", rows)

    def copy_splits(self, earlier: dict[str, str]) -> None:
        """Give each fingerprint the splits of its `earlier` one, under all seeds and settings."""
        self._run_many(
            "INSERT OR IGNORE INTO splits SELECT seed, settings, ?, split FROM splits"
            " WHERE fingerprint = ? ORDER BY rowid",
            earlier.items(),
        )

    def photos(self) -> dict[str, str | None]:
        """Each photo, and the earlier one that it is a copy of."""
        return dict(self._run("SELECT fingerprint, earlier FROM photos"))

    def thumbnails(self, fingerprints: Iterable[str]) -> list[bytes]:
        query = "SELECT thumbnail FROM photos WHERE fingerprint = ?"
        return [self._run(query, [each]).fetchone()[0] for each in fingerprints]

    def add_photos(self, photos: Iterable[tuple[str, bytes, str | None]]) -> None:
        self._run_many("INSERT OR IGNORE INTO photos VALUES (?, ?, ?)", photos)

    def row_fingerprints(self) -> set[str]:
        return {x for (text,) in self._run("SELECT fingerprints FROM rows") for x in text.split()}

    def tables(self) -> Iterator[Cells]:
        """The rows that are on record, by their columns, the latest first."""
        layouts = self._run("SELECT columns FROM rows GROUP BY columns ORDER BY max(rowid) DESC")
        for (columns,) in layouts.fetchall():
            query = "SELECT fingerprints, cells FROM rows WHERE columns = ? ORDER BY rowid"
            texts, blobs = zip(*self._run(query, [columns]), strict=True)
            marks = " ".join(texts).split()
            cells = np.frombuffer(b"".join(blobs), "<u4").reshape(len(marks), -1)
            yield Cells(json.loads(columns), marks, cells)

    def add_rows(self, rows: Cells) -> None:
        values = (json.dumps(rows.columns), " ".join(rows.fingerprints), rows.cells.tobytes())
        self._run("INSERT INTO rows VALUES (?, ?, ?)", values)

    def carry(self, shards: Path) -> bool:
        """Note that these version 1 shards are being taken over. False if they were before."""
        return bool(self._run("INSERT OR IGNORE INTO carried VALUES (?)", [shards.name]).rowcount)


@contextmanager
def open_record() -> Iterator[Record]:
    """One command has it at a time, and its changes count only if the block succeeds."""
    path = storage.folder("splits") / "record.db"
    if not path.exists():
        path.touch()  # SQLite would make it writable by its owner alone, whatever the umask
    try:
        with closing(sqlite3.connect(path, timeout=WAIT, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            if version := database.execute("PRAGMA user_version").fetchone()[0]:
                storage.check_version(path, version, VERSION)
            else:
                for table in _TABLES:
                    database.execute(f"CREATE TABLE {table}")
                database.execute(f"PRAGMA user_version = {VERSION}")
            yield Record(database)
            database.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        raise StorageError(
            f"{path}, which records each sample's split, cannot be used: {error}. If it is "
            "damaged, restore it from a backup, or remove it to have all data split anew."
        ) from None
