"""Every `model.frozen` past a model's last stage means the same, so a sweep tries one of them."""

from dataclasses import replace
from typing import Any

from sweepkit.config import space
from sweepkit.config.schema import Config
from sweepkit.engine.workspace import Workspace
from sweepkit.model import find_model
from sweepkit.system.console import say


class Depths:
    def __init__(self, config: Config, workspace: Workspace) -> None:
        self.config, self.workspace = config, workspace
        self._counts: dict[str, int] = {}
        self._depths: dict[str, int] = {}

    def _count(self, config: Config) -> int:
        if (key := repr(replace(config.model, frozen=0))) not in self._counts:
            known, workspace = find_model(config.model).stage_count, self.workspace
            self._counts[key] = known or len(workspace.backbone(workspace.task(config)).stages)
        return self._counts[key]

    def meaning(self, point: dict[str, Any]) -> dict[str, Any]:
        """Equal for points that train the same, where a sweep's models differ in their stages."""
        if "model.frozen" not in point:
            return point
        # The sampler asks for every trial so far, before each new one.
        if (
            key := repr([each for each in point.items() if each[0].startswith("model.")])
        ) not in self._depths:
            count = self._count(self.config.with_values(point))
            self._depths[key] = min(point["model.frozen"], count)
        return point | {"model.frozen": self._depths[key]}

    def fitted(self) -> Config:
        """The config without the depths that none of its models has."""
        config = self.config
        if (axis := config.sweep.space.get("model.frozen")) is None:
            return config
        most = max(map(self._count, space.corners(config)))
        depths = axis if isinstance(axis, list) else range(axis.low, axis.high + 1)
        if max(depths) <= most:
            return config
        distinct = list(dict.fromkeys(min(depth, most) for depth in depths))
        say(f"The model has {most} stage{'s' * (most > 1)}, so trials freeze {distinct} of them.")
        axes = config.sweep.space | {"model.frozen": distinct}
        return config.with_values(
            {"sweep.space": axes, "model.frozen": min(config.model.frozen, most)}
        )
