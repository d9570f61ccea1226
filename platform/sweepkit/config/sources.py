"""`data.source` is text: one path, or several as in [week1,week2,"a, b"]."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sweepkit.errors import InputError

_ITEM = re.compile(r"""\s*(?:'((?:[^']|'')*)'|"([^"]*)"|([^,]*?))\s*(?:,|\Z)""", re.DOTALL)


def paths_in(source: str) -> list[str]:
    """A file or folder whose own name is in brackets is one path."""
    text = source.strip()
    if not (text.startswith("[") and text.endswith("]")) or os.path.lexists(source):
        return [source]
    found = (one.replace("''", "'") or two or bare for one, two, bare in _ITEM.findall(text[1:-1]))
    if not (paths := list(filter(None, found))):
        raise InputError(f"data.source={source} lists no source. Write it as in [week1,week2].")
    return paths


def as_source(paths: str | Path | Iterable[str | Path]) -> str:
    """The inverse of `paths_in`."""
    if isinstance(paths, str | Path):
        return str(paths)

    def quoted(path: str) -> str:
        return (
            "'" + path.replace("'", "''") + "'" if re.search(r"""^[\s'"]|,|\s$""", path) else path
        )

    return f"[{','.join(quoted(str(path)) for path in paths)}]"
