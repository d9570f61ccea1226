"""Cells of the CSV files that are written for people."""

from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_text(cell: Any) -> Any:
    """A spreadsheet would run a name such as =1+1 as a formula. A class such as -1 is none."""
    if not isinstance(cell, str) or not cell.lstrip(" ").startswith(FORMULA_STARTS):
        return cell
    return cell if cell[1:].replace(".", "", 1).isdigit() and cell[0] == "-" else f"'{cell}"
