"""How closely trials are packed, as measurements and failures come in."""

import re
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sweepkit.cluster import nodes
from sweepkit.cluster.resources import Resources, resources_for
from sweepkit.config.schema import SweepConfig
from sweepkit.system.console import say

PER_GPU = (2, 4)  # few steps, since a worker is reused only for equal resources
HEADROOM = 1.25
LOOK_SECONDS = 5  # between looks for nodes that have joined
OUT_OF_MEMORY = re.compile(
    r"out of memory|MemoryError|can(no|')t allocate memory|ALLOC_FAILED", re.I
)


class Placement:
    """A trial has a GPU to itself until one has been measured. Then the largest so far counts."""

    def __init__(self, sweep: SweepConfig, device: str, trials: int) -> None:
        self.sweep, self.device, self.trials = sweep, device, trials
        live = nodes.live()
        self.nodes = nodes.largest(live, nodes.planned())
        if self.nodes is not live:
            say("Trials will wait for the autoscaler to add workers. `ray status` shows them.")
        self._looked = time.monotonic()
        self._peak: float | None = None
        self._needs: dict[int, Resources] = {}  # by the number of a trial that ran out of memory
        self.resources = self._choose()

    def look(self) -> None:
        """Lost nodes still count: the trials that wait for them are what gets them replaced."""
        if time.monotonic() > self._looked + LOOK_SECONDS:
            self._looked = time.monotonic()
            self.nodes = nodes.largest(self.nodes, nodes.live())
            self.resources = self._choose()

    def has_room(self, running: Iterable[Resources]) -> bool:
        resources = self.resources
        used = sum(
            e.gpus / resources.gpus if resources.gpus else e.cpus / resources.cpus for e in running
        )
        return used + 1 <= resources.slots + 1e-6

    def measured(self, peak: float) -> None:
        """`peak` is the part of its GPU's memory that a trial has taken."""
        if peak > (self._peak or 0):
            self._peak = peak
            self.resources = self._choose()

    def widen(self, number: int, had: Resources) -> bool:
        """Give trials twice the room of one that ran out. False if it had no neighbours."""
        most = int(max(node.get("CPU", 0) for node in self.nodes))
        if had.gpus:
            wider = replace(had, gpus=min(1.0, 2 * had.gpus))
        else:
            wider = replace(had, cpus=min(most, 2 * had.cpus))
        if retry := wider != had and had.slots > 1:
            self._needs[number] = wider
        else:
            self._needs.pop(number, None)  # too large for any room, so no reason to spread others
        self.resources = self._choose()
        return retry

    def _choose(self) -> Resources:
        def given(**share: Any) -> Resources:
            return resources_for(replace(self.sweep, **share), self.device, self.nodes, self.trials)

        resources = given()
        if resources.gpus and self._peak and self.sweep.gpus is None:
            for count in PER_GPU:
                packed = given(gpus=1 / count)
                if count * self._peak * HEADROOM <= 1 and packed.slots > resources.slots:
                    resources = packed
        for need in self._needs.values():
            if need.gpus > resources.gpus:
                resources = given(gpus=need.gpus)
            elif not resources.gpus and need.cpus > resources.cpus:
                resources = given(cpus=need.cpus)
        return resources
