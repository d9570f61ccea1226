from functools import partial

import numpy as np
import pytest
from scipy import stats

from benchmarks import intervals as simulated
from benchmarks.intervals import Case, answered, task_of
from sweepkit.config.load import load
from sweepkit.sample import Sample
from sweepkit.scores import quantiles
from sweepkit.scores.interval import interval
from sweepkit.task import Task

ACCURACY, BALANCED = (task_of("classify", each) for each in ("accuracy", "balanced_accuracy"))


class Own(Task):
    """A user's task: the documented interface and nothing more."""

    labels = "boxes"
    metrics = {"mae": False}  # noqa: RUF012
    targets = head = loss = decode = None
    scored = 0

    def score(self, predictions, samples):
        self.scored += len(samples)
        return {"mae": float(np.abs([each["count"][0] for each in predictions]).mean())}

    def baseline(self, samples):
        return [{"count": np.ones(1)} for _ in samples]


def errors(count, chance):
    samples = [Sample(str(index)) for index in range(count)]
    return [{"count": each} for each in chance.normal(size=(count, 1))], samples


def around(task, split):
    return interval(task, *split, task.score(*split)[task.metric])


def test_quantiles_equal_scipys():
    for a, b in [(0.3, 0.5), (1, 40), (15.5, 0.4), (9000, 1000)]:
        wanted = stats.beta.ppf(0.025, a, b)
        assert quantiles.beta_quantile(0.025, a, b) == pytest.approx(wanted, rel=2e-3)
    for freedom in (1, 2, 9, 100):
        wanted = stats.t.ppf(0.975, freedom)
        assert quantiles.student_quantile(freedom) == pytest.approx(wanted, rel=2e-3)


@pytest.mark.parametrize("count", [15, 16, 20, 27, 40])
def test_an_accuracy_is_covered_at_every_truth_and_about_as_narrowly_as_exactly(count):
    right = np.arange(count + 1)
    splits = (answered(np.arange(count) % 2, np.arange(count) < each) for each in right)
    low, high = np.array([around(ACCURACY, split) for split in splits]).T
    truths = np.linspace(0.5, 0.99, 491)[:, None]
    coverage = (stats.binom.pmf(right, count, truths) * (low <= truths) * (truths <= high)).sum(1)
    assert coverage.min() >= 0.94
    exact = np.array([stats.binomtest(each, count).proportion_ci() for each in right])
    assert (high - low).mean() <= 1.05 * np.diff(exact).mean()


@pytest.mark.parametrize(
    ("task", "draw", "truth", "widest"),
    [
        (BALANCED, partial(simulated.rare, 27, 0.5), 0.725, 0.5),
        (BALANCED, partial(simulated.rare, 27, 0.8), 0.875, 0.5),
        (ACCURACY, partial(simulated.frames, 0.9, 0.5), 0.9, 0.5),
        (ACCURACY, partial(simulated.frames, 0.7, 1), 0.7, 0.7),
        (Own(load("detect"), [], {}), partial(errors, 20), (2 / np.pi) ** 0.5, 0.7),
    ],
)
def test_rare_classes_groups_and_a_users_metric_are_covered(task, draw, truth, widest):
    coverage, width, _ = Case("", task, draw, truth).measure(200)
    assert coverage >= 0.93 and width < widest


def test_the_order_of_the_samples_plays_no_part():
    predictions, samples = simulated.single(500, 0.8, np.random.default_rng(0))
    backwards = around(ACCURACY, (predictions[::-1], samples[::-1]))
    assert around(ACCURACY, (predictions, samples)) == pytest.approx(backwards)


def test_a_large_split_is_scored_once_more_and_gets_the_normal_interval():
    task, split = Own(load("detect"), [], {}), errors(100_000, np.random.default_rng(0))
    low, high = around(task, split)
    assert task.scored == 2 * 100_000
    assert high - low == pytest.approx(2 * 1.96 * ((1 - 2 / np.pi) / 100_000) ** 0.5, rel=0.15)


def test_no_mistakes_leave_room_for_some():
    flawless = [{"count": np.zeros(1)}] * 30, [Sample(str(index)) for index in range(30)]
    assert around(Own(load("detect"), [], {}), flawless) == pytest.approx((0, 0.13), abs=0.03)


def test_a_metric_that_fails_on_some_subsets_still_has_an_interval():
    class Picky(Own):
        def score(self, predictions, samples):
            if all(sample.file != "0" for sample in samples):
                raise ValueError("no positive sample")
            return super().score(predictions, samples)

    split = errors(30, np.random.default_rng(0))
    wanted = around(Own(load("detect"), [], {}), split)
    assert around(Picky(load("detect"), [], {}), split) == pytest.approx(wanted, rel=0.1)


def test_one_group_has_no_interval():
    assert around(ACCURACY, answered(np.arange(9) % 2, np.arange(9) < 7, np.zeros(9))) is None


@pytest.mark.parametrize("metric", ["ap50", "map", "accuracy", "balanced_accuracy", "f1", "auroc"])
def test_the_quick_score_of_a_subset_is_the_tasks_score(metric):
    chance, detects = np.random.default_rng(0), "ap" in metric
    task = task_of("detect", metric, 3) if detects else task_of("classify", metric)
    split = simulated.boxes(4, 30, chance) if detects else simulated.ranked(30, chance)
    subset = np.flatnonzero(chance.random(30) < 0.6)
    wanted = task.score(*([each[i] for i in subset] for each in split))[metric]
    assert task.subset_scorer(metric, *split)(subset) == pytest.approx(wanted)
