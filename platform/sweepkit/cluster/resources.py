"""What each trial gets of the cluster."""

import math
from dataclasses import dataclass

from sweepkit.config.schema import SweepConfig
from sweepkit.errors import InputError

TRIAL_BYTES = 2e9  # of host memory, for a worker with its libraries and a mid-sized model
MAX_THREADS = 8  # a trial gains little from more


@dataclass(frozen=True)
class Resources:
    cpus: int
    gpus: float
    slots: int  # trials at a time


def resources_for(
    sweep: SweepConfig, device: str, nodes: list[dict[str, float]], trials: int
) -> Resources:
    """`nodes` holds each node's resources, as Ray names them. `device` is `train.device`."""
    if not any(node.get("CPU") for node in nodes):
        raise InputError("The cluster has no node with cores for trials. Start a worker node.")
    most_gpus = max(node.get("GPU", 0) for node in nodes)
    gpus = sweep.gpus
    if gpus is None:
        gpus = float(device == "cuda" or (device == "auto" and most_gpus > 0))
    if gpus > most_gpus:
        raise InputError(
            f"Each trial asks for {gpus:g} GPU, and no node has one. "
            "Remove sweep.gpus and train.device, or use a machine with a GPU."
        )
    if gpus == 0 and device == "cuda":
        raise InputError("train.device=cuda needs sweep.gpus above 0.")

    def room(node: dict[str, float], cpus: int) -> int:
        on_gpus = node.get("GPU", 0) * math.floor(1 / gpus + 1e-9) if gpus else math.inf
        in_memory = max(1, node["memory"] // TRIAL_BYTES) if "memory" in node else math.inf
        return int(min(node.get("CPU", 0) // cpus, on_gpus, in_memory))

    # As many trials at once as there is room and work for; then the cores left over, as threads.
    wanted = min(trials, sum(room(node, 1) for node in nodes))
    cpus = sweep.cpus or max(
        count
        for count in range(1, MAX_THREADS + 1)
        if sum(room(node, count) for node in nodes) >= wanted
    )
    if not (slots := sum(room(node, cpus) for node in nodes)):
        most = max(node.get("CPU", 0) for node in nodes)
        raise InputError(
            f"sweep.cpus={cpus}: no node that can run a trial has over {most:g} cores."
        )
    return Resources(cpus, gpus, min(slots, trials))
