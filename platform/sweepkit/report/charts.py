"""Lines and dots as SVG. A plotting library takes longer to import than the report to write."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from markupsafe import Markup

LEFT, RIGHT, TOP, BOTTOM = 46, 346, 10, 196  # the plot's edges in a picture of 360 x 232
MOST_POINTS = 120  # per line


@dataclass(frozen=True)
class Series:
    name: str  # shown under the pointer
    style: str  # a class of the style sheet
    xs: Sequence[float]
    ys: Sequence[float]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    log: bool = False
    labels: dict[float, str] = field(default_factory=dict)  # in place of round numbers
    whole: bool = False  # counts, which have no halves

    @classmethod
    def around(cls, values: Sequence[float], log: bool = False) -> "Axis":
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        if log:
            return cls(low / (high / low) ** 0.05, high * (high / low) ** 0.05, True)
        margin = 0.06 * (high - low) or 0.05 * abs(high) or 0.5
        return cls(low - margin, high + margin)

    def place(self, values: Sequence[float], start: float, end: float) -> np.ndarray:
        """Values past an end of the axis lie on that end."""
        scale = np.log if self.log else np.asarray
        inside = np.clip(values, self.low, self.high)
        return np.interp(scale(inside), scale([self.low, self.high]), [start, end])

    def ticks(self) -> dict[float, str]:
        if self.labels:
            return self.labels
        if self.log and self.high > 8 * self.low:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            steps = (1, 2, 5) if len(powers) <= 3 else (1, 3) if len(powers) <= 4 else (1,)
            values = [
                step * 10.0**power for power in powers[:: 1 + len(powers) // 9] for step in steps
            ]
        else:
            rough = max((self.high - self.low) / 6, self.whole)
            unit = 10.0 ** math.floor(math.log10(rough))
            step = next(each * unit for each in (1, 2, 5, 10) if each * unit >= rough)
            first = math.ceil(self.low / step)
            values = [round(step * index, 12) for index in range(first, first + 8)]
        return {value: f"{value:.4g}" for value in values if self.low <= value <= self.high}


def chart(
    series: Sequence[Series], x: Axis, y: Axis, x_name: str, band: tuple[float, float] | None = None
) -> Markup:
    """A series of one point is a dot. `band` is a range of y to shade."""
    parts = [*_frame(x, y, x_name)]
    if band:
        bottom, top = y.place(band, BOTTOM, TOP)
        shape = '<rect class="band" x="{}" width="{}" y="{:.1f}" height="{:.1f}"/>'
        parts.append(Markup(shape).format(LEFT, RIGHT - LEFT, top, bottom - top))
    for each in series:
        kept = np.flatnonzero(np.isfinite(each.ys))
        kept = kept[np.linspace(0, len(kept) - 1, min(len(kept), MOST_POINTS), dtype=int)]
        xs, ys = x.place(each.xs, LEFT, RIGHT)[kept], y.place(each.ys, BOTTOM, TOP)[kept]
        if len(kept) == 1:
            shape = '<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="4.5"><title>{}</title></circle>'
            parts.append(Markup(shape).format(each.style, xs[0], ys[0], each.name))
        elif len(kept):
            points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(xs, ys, strict=True))
            shape = '<polyline class="{}" points="{}"><title>{}</title></polyline>'
            parts.append(Markup(shape).format(each.style, points, each.name))
    return Markup('<svg viewBox="0 0 360 232" role="img">{}</svg>').format(Markup().join(parts))


def _frame(x: Axis, y: Axis, x_name: str) -> Iterator[Markup]:
    line = Markup('<path class="{}" d="M{:.1f} {:.1f}{}{}"/>').format
    text = Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>').format
    for value, label in y.ticks().items():
        (at,) = y.place([value], BOTTOM, TOP)
        yield line("rule", LEFT, at, "H", RIGHT) + text(LEFT - 6, at + 3.5, "end", label)
    for value, label in x.ticks().items():
        (at,) = x.place([value], LEFT, RIGHT)
        yield line("axis", at, BOTTOM, "v", 4) + text(at, BOTTOM + 16, "middle", label)
    yield line("axis", LEFT, BOTTOM, "H", RIGHT)
    yield text((LEFT + RIGHT) / 2, BOTTOM + 32, "middle", x_name)
