"""What trials will cost on this machine, from the time that a few batches take."""

import itertools
import statistics
import time
from collections.abc import Sequence

from sweepkit.config import space
from sweepkit.config.schema import Config
from sweepkit.data.shards.reader import Split
from sweepkit.engine.replay import PLAIN_CALLS
from sweepkit.engine.trainer import Trainer

BATCHES = 2
POINTS = 500  # of a space, for its mean cost


class Cost:
    """Estimates in seconds, for a feature cache that starts empty.

    For another frozen depth than the one measured, the stages count as equally dear, and training
    a stage as three forward passes.
    """

    def __init__(self, trainer: Trainer) -> None:
        """`trainer` has no feature cache, or what that holds would not be measured."""
        fold, clock = trainer.folds[0], trainer.clock
        # The first step also sets kernels up. Where steps are quick, go on until they are replayed.
        quick = trainer.device.on_gpu or not trainer.task.spec().size
        fold.train(0, limit=PLAIN_CALLS + 1 if quick else 1)
        clock.seconds.clear()
        started = time.perf_counter()
        with clock("training"):
            self.loss = fold.train(1, limit=BATCHES)["train_loss"]
        self._loader = loader = fold.train_loader
        count = sum(loader.sizes[:BATCHES])
        self.examples_per_second = count / (time.perf_counter() - started)
        self._data, self._step = clock.seconds["data"] / count, clock.seconds["training"] / count
        if loader.depth:
            self._stage = clock.seconds["frozen"] / count / loader.depth
        else:
            self._stage = self._step / 3 / len(loader.backbone.stages)

    def _examples(self, folds: Sequence[tuple[Split, Split]]) -> tuple[float, float]:
        """How many an epoch trains on and scores, in all folds together."""
        per_sample = len(self._loader.examples) / len(self._loader.examples.split.indexes)
        train, val = (sum(len(pair[side].indexes) for pair in folds) for side in (0, 1))
        return train * per_sample, val * per_sample

    def shared(self, config: Config, folds: Sequence[tuple[Split, Split]]) -> float:
        """The decoding and the frozen stages, which trials do once between them."""
        samples, (train, val) = sum(self._examples(folds[:1])), self._examples(folds)
        views = self._loader.augment.views
        looks = min(train, samples) * views if views else train * config.train.epochs
        depth = self._loader.backbone.depth(config.model.frozen)
        return self._data * samples + self._stage * depth * (looks + val)

    def trial(self, config: Config, folds: Sequence[tuple[Split, Split]]) -> float:
        """One trial's own work."""
        thawed = self._loader.depth - self._loader.backbone.depth(config.model.frozen)
        step = max(self._step + 3 * self._stage * thawed, self._step / 10)
        train, val = self._examples(folds)
        return config.train.epochs * step * (train + val / 3)

    def mean_trial(self, config: Config, folds: Sequence[tuple[Split, Split]]) -> float:
        points = itertools.islice(space.grid(config.sweep.space), POINTS)
        return statistics.fmean(self.trial(config.with_values(each), folds) for each in points)
