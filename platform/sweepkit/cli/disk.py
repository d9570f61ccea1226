"""What SWEEPKIT_HOME holds, and clearing the part of it that can be rebuilt."""

import shutil
from dataclasses import dataclass

from sweepkit.errors import SweepkitError
from sweepkit.system import storage

REBUILDABLE = {
    "shards": "packed data sets",
    "cache": "decoded images and the outputs of frozen stages",
    "proposals": "selective-search windows",
    "node": "this node's copies of a cluster's shards and weights",
    "work": "this node's copies of checkpoints",
    "dry-run": "pictures of batches",
    "demo": "the demo's images",
}
KEPT = {
    "sweeps": "the record of each sweep, and its leader's checkpoint",
    "models": "winners and their reports",
    "artifacts": "MLflow's files",
    "mlflow.db": "MLflow's runs",
    "shared": "a cluster's files, while SWEEPKIT_STORAGE is not set",
}
# Held while a run, a packing or a cluster's worker is under way.
LOCKS = ("sweeps/*.lock", "shards/sources/*.lock", "node/lock", "node/*/*.lock")


@dataclass(frozen=True)
class Part:
    name: str
    size: int  # bytes
    rebuildable: bool
    holds: str


def parts() -> list[Part]:
    """The largest first."""
    found = [
        Part(name, storage.size_of(path), name in REBUILDABLE, holds)
        for name, holds in (REBUILDABLE | KEPT).items()
        if (path := storage.home() / name).exists()
    ]
    return sorted(found, key=lambda part: -part.size)


def clear() -> int:
    """Returns the bytes freed."""
    home = storage.home()
    if any(storage.is_held(lock) for pattern in LOCKS for lock in home.glob(pattern)):
        raise SweepkitError(f"A run is using {home}. Nothing was removed: try again when it ends.")
    spare = [part for part in parts() if part.rebuildable]
    for part in spare:
        for path in (home / part.name).iterdir():  # the folder may be a link to another disk
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
    return sum(part.size for part in spare)
