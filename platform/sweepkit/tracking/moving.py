"""Point the store in a moved or copied SWEEPKIT_HOME at that home's own files.

MLflow keeps the absolute address of every artifact, and has no call that changes one.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from sweepkit.system import home, storage

ADDRESSES = (
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("experiments", "artifact_location"),
)
# Of the default experiment and of sweepkit's. The user may keep others in the same store.
ROOTS = """
SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE 'file:%'
AND artifact_location NOT IN (:here, :here || '/0') AND (experiment_id = 0 OR experiment_id IN
    (SELECT experiment_id FROM runs JOIN tags USING (run_uuid) WHERE key = 'sweepkit.id'))
"""
PRINTED = """
UPDATE tags SET value = moved(value) WHERE key = 'model'
AND run_uuid IN (SELECT run_uuid FROM tags WHERE key = 'sweepkit.id')
"""


def follow(database: Path) -> None:
    """Nothing is written unless the home has moved."""
    here = (storage.home() / "artifacts").as_uri()
    with closing(sqlite3.connect(database, timeout=60)) as link, link:
        found = {root.removesuffix("/0") for (root,) in link.execute(ROOTS, {"here": here})}
        if not (roots := [root for root in found if root.endswith("/artifacts")]):
            return

        def readdressed(address: str | None, table: str) -> str | None:
            for root in roots:
                if address and f"{address}/".startswith(f"{root}/"):
                    new = here + address.removeprefix(root)
                    # After a move, version 0.1.0 went on writing to the old place.
                    left = table != "experiments" and _exists(address) and not _exists(new)
                    return address if left else new
            return address

        link.create_function("readdressed", 2, readdressed)
        link.create_function("moved", 1, lambda path: str(home.moved(path, "models")))
        for table, column in ADDRESSES:
            link.execute(f"UPDATE {table} SET {column} = readdressed({column}, '{table}')")
        link.execute(PRINTED)


def _exists(address: str) -> bool:
    return Path(url2pathname(urlparse(address).path)).exists()
