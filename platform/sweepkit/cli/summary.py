"""How scores are printed: with their interval and baseline, then by class, and warnings last."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sweepkit.scores.interval import Interval
    from sweepkit.scores.scorecard import ClassScore

MOST_CLASSES, WORST_CLASSES = 25, 10  # past the first, only the second are printed
LONGEST_NAME = 40


def number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"


def score(value: float | None, interval: "Interval | None", baseline: float | None) -> str:
    ends = "95% interval {} to {}; ".format(*map(number, interval)) if interval else ""
    return f"{number(value)} ({ends}trivial baseline {number(baseline)})"


def class_table(classes: Mapping[str, "ClassScore"], counted: str = "samples") -> str:
    from rich.cells import cell_len, set_cell_size

    from sweepkit.scores.scorecard import worst_first

    if not classes:
        return ""
    shown = [*classes] if len(classes) <= MOST_CLASSES else worst_first(classes)[:WORST_CLASSES]
    rows = [("class", "recall", "precision", counted)]
    for name in shown:
        each, text = classes[name], name if name.isprintable() else repr(name)
        text = text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…"
        shares = ("-" if x is None else f"{x:.3f}" for x in (each["recall"], each["precision"]))
        rows.append((text, next(shares), next(shares), f"{each['samples']:,}"))
    width = max(cell_len(row[0]) for row in rows)
    lines = [
        f"{set_cell_size(a, width)}  {b:>6}  {c:>9}  {d:>{len(counted)}}" for a, b, c, d in rows
    ]
    if len(shown) < len(classes):
        lines.append(f"These have the lowest recall of {len(classes):,} classes; --json has all.")
    return "\n".join(lines)


def with_warnings(parts: Sequence[str], warnings: Sequence[str]) -> str:
    """Paragraphs, of which the warnings are the last."""
    return "\n\n".join(filter(None, (*parts, "\n".join(f"Warning: {each}" for each in warnings))))
