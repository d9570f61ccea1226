import numpy as np
import pytest

from benchmarks.intervals import answered, points, task_of
from sweepkit.scores.comparison import compare
from sweepkit.scores.interval import interval

TASK = task_of("classify", "accuracy")


def compared(first, second, truth=None, groups=None, metric=None):
    """Two classifiers, by which samples each gets right."""
    truth = np.arange(len(first)) % 2 if truth is None else truth
    (one, samples), (other, _) = (answered(truth, right, groups) for right in (first, second))
    return compare((TASK, one), (TASK, other), samples, metric)


def test_pairing_finds_a_difference_that_the_two_intervals_hide():
    first, second = np.arange(100) < 80, np.arange(100) < 72
    found = compared(first, second)
    assert found.difference == pytest.approx(0.08) and found.better and found.real
    assert interval(TASK, *answered(np.arange(100) % 2, first), 0.8)[0] < 0.72
    backwards = compared(second, first)
    assert backwards.real and not backwards.better


def test_a_gain_on_one_group_or_three_rare_samples_may_be_luck():
    place = np.arange(100)
    assert not compared(place < 80, place < 70, groups=place // 10).real
    found = compared(place >= 0, place >= 3, (place < 3).astype(int), metric="balanced_accuracy")
    assert found.difference == 0.5 and found.better and not found.real


def test_the_same_answers_do_not_differ():
    found = compared(np.arange(30) < 25, np.arange(30) < 25)
    assert not (found.better or found.real) and found.interval[0] < 0 < found.interval[1]


@pytest.mark.parametrize("size", [1, 10])
def test_equally_good_models_seldom_differ(size):
    chance, groups = np.random.default_rng(0), np.arange(15).repeat(size)
    rights = (chance.random((600, 2, 15)) < 0.75)[..., groups]
    assert np.mean([compared(*pair, groups=groups).real for pair in rights]) <= 0.05


def test_a_lower_error_is_better():
    task = task_of("keypoints", "pixel_error")
    first, samples = points(1, 80, np.random.default_rng(0))
    second = [{"points": each["points"] + [0.5, 0]} for each in first]
    found = compare((task, first), (task, second), samples)
    assert found.difference == pytest.approx(-0.5) and found.better and found.real
