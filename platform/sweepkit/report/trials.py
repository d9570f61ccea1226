"""The trials side by side: their curves, and their scores against what was searched."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from sweepkit.config.schema import Range
from sweepkit.engine.history import Row, brief
from sweepkit.report.charts import Axis, Series, chart
from sweepkit.scores.interval import Interval

MOST_CURVES = 100
EDGE = 0.1  # the share of a range, at either end, that counts as its edge


@dataclass(frozen=True)
class TrialSummary:
    """A trial as the report lists it."""

    number: int
    name: str
    params: dict[str, Any]
    status: str
    reason: str
    history: Sequence[Row]
    value: float | None  # its best score, if it ended with one
    epoch: int | None
    style: str  # winner; close, if it is within noise of the winner; or other
    origin: str = ""  # of a trial that began as a copy


def curves(trials: Sequence[TrialSummary], metric: str) -> dict[str, Markup]:
    """`trials` start with the winner, which is drawn last."""
    shown = [trial for trial in trials[:MOST_CURVES] if trial.history][::-1]
    longest = max(len(trial.history) for trial in shown)
    epochs = Axis(1, longest, whole=True) if longest > 1 else Axis(0.5, 1.5, whole=True)
    names = {f"val_{metric}": f"Validation {metric}", "val_loss": "Validation loss"}
    charts = {}
    for key, title in (names | {"train_loss": "Training loss"}).items():
        series = [
            Series(
                trial.name,
                trial.style,
                *([row[k] for row in trial.history] for k in ("epoch", key)),
            )
            for trial in shown
        ]
        values = [value for each in series for value in each.ys if math.isfinite(value)]
        # One trial that blew up would flatten all the others.
        log = min(values, default=0) > 0 and max(values) > 20 * min(values)
        charts[title] = chart(series, epochs, Axis.around(values, log), "epoch")
    return charts


def against(
    trials: Sequence[TrialSummary], key: str, axis: list[Any] | Range, interval: Interval | None
) -> Markup:
    scored = [(trial, trial.value) for trial in trials if trial.value is not None][::-1]
    if isinstance(axis, Range):
        x, places = Axis.around([axis.low, axis.high], axis.log), [t.params[key] for t, _ in scored]
    else:
        values = sorted(axis) if _are_numbers(axis) else axis
        every = math.ceil(len(values) / 8)
        room = 54 // math.ceil(len(values) / every)  # characters
        labels = {float(at): _short(brief(values[at]), room) for at in range(0, len(values), every)}
        x = Axis(-0.5, len(values) - 0.5, labels=labels)
        # Side by side, so that equal scores do not hide each other.
        places = [values.index(t.params[key]) + 0.06 * (t.number % 5 - 2) for t, _ in scored]
    series = [Series(t.name, t.style, [at], [y]) for (t, y), at in zip(scored, places, strict=True)]
    return chart(
        series, x, Axis.around([*(y for _, y in scored), *(interval or ())]), key, interval
    )


def edge(value: Any, axis: list[Any] | Range) -> str | None:
    """The way to look further, if `value` lies at an end of its axis. Nothing is lower than 0."""
    if isinstance(axis, Range):
        scale = math.log if axis.log else float
        share = (scale(value) - scale(axis.low)) / (scale(axis.high) - scale(axis.low))
    elif _are_numbers(axis) and len(axis) > 1:
        share = {min(axis): 0.0, max(axis): 1.0}.get(value, 0.5)
    else:
        return None
    return "lower" if share <= EDGE and value else "higher" if share >= 1 - EDGE else None


def _are_numbers(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _short(text: str, room: int) -> str:
    return text if len(text) <= room else text[: room - 1] + "…"
