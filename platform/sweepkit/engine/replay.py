"""Record a step once and replay it, since calling small kernels costs more than running them."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

from sweepkit import patches
from sweepkit.engine import graph
from sweepkit.patches import cpu_tape
from sweepkit.task import Task, Tensors

type Result = tuple[Tensor, Tensors]  # a batch's loss and its decoded outputs
type Step = Callable[[list[Tensor], Tensors], Result]  # from its inputs and targets
PLAIN_CALLS = 3  # with a shape before it is recorded, which takes about as long as they do


def replays(task: Task) -> bool:
    """Only a task's own word counts: a subclass may do anything."""
    return bool(vars(type(task)).get("replayable"))


def replayed(step: Step, task: Task, device: torch.device) -> Step:
    """A function equal to `step`."""
    if not replays(task) or not (device.type == "cuda" or patches.applies("cpu_tape")):
        return step
    record = graph.record if device.type == "cuda" else cpu_tape.record
    recorded: dict[tuple[torch.Size, ...], tuple[list[Tensor], Callable[[], None], Result]] = {}
    calls: Counter[tuple[torch.Size, ...]] = Counter()

    def run(inputs: list[Tensor], targets: Tensors) -> Result:
        shapes = tuple([each.shape for each in inputs])
        calls[shapes] += 1
        if shapes in recorded:
            slots, play, (loss, decoded) = recorded[shapes]
            for slot, value in zip(slots, [*inputs, *targets.values()], strict=True):
                slot.copy_(value)
            play()
        elif calls[shapes] != PLAIN_CALLS + 1:
            return step(inputs, targets)
        else:
            inputs = [each.clone() for each in inputs]
            targets = {name: value.clone() for name, value in targets.items()}
            (loss, decoded), again = record(lambda: step(inputs, targets))
            if again:
                recorded[shapes] = [*inputs, *targets.values()], again, (loss, decoded)
        return loss.clone(), {name: value.clone() for name, value in decoded.items()}

    return run
