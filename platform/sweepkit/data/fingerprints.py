"""Fingerprints: 16 hexadecimal digits that stand for a sample's content, whatever its name.

Models and the record of splits store them, so what is hashed here is part of those formats.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from sweepkit.portable.cells import header_key, spelling
from sweepkit.sample import Cell

COPIES = 4  # equal rows that count as copies of one; a row that is commoner is a pattern


def of_bytes(*parts: bytes | memoryview) -> str:
    content = hashlib.sha256()
    for part in parts:
        content.update(part)
    return content.hexdigest()[:16]


def of_jpeg(content: bytes, orientation: int) -> str:
    """Without the leading metadata, which photo managers rewrite when they tag a photo."""
    at = 2
    while 0xE0 <= content[at + 1] <= 0xEF or content[at + 1] == 0xFE:
        at += 2 + int.from_bytes(content[at + 2 : at + 4])
    turn = orientation if orientation in range(2, 9) else 1
    return of_bytes(b"%d" % turn, memoryview(content)[at:])


def heading(name: str) -> str:
    return header_key(name) or name


def of_rows(rows: Sequence[Mapping[str, Cell]], labels: Sequence[str | None]) -> list[str]:
    """Of each cell with its column's name, in any order of rows and columns.

    A few categorical columns give the same row many times, and those rows must still be divisible
    among the splits. So past `COPIES`, the equal rows of each class are numbered.
    """
    sums = np.zeros(len(rows), np.uint64)
    for name in rows[0] if rows else ():
        cells, start = [row[name] for row in rows], heading(name)
        texts = {cell: spelling(cell) for cell in set(cells)}
        terms = {
            cell: int(of_bytes(f"{start}={text}".encode()), 16) if text else 0
            for cell, text in texts.items()
        }
        sums += np.array([terms[cell] for cell in cells], np.uint64)
    found, counts = sums.astype(">u8").tobytes().hex(" ", 8).split(), Counter[object]()
    _, places, totals = np.unique(sums, return_inverse=True, return_counts=True)
    for at in np.flatnonzero(totals[places] > COPIES).tolist():
        key = (found[at], labels[at])
        counts[key] = count = counts[key] + 1
        if count > COPIES:
            found[at] = of_bytes(f"{found[at]} {spelling(labels[at])} {count}".encode())
    return found
