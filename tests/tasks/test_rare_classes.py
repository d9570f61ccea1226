import pytest
import torch
from torch.nn import functional

from sweepkit.config.load import load
from sweepkit.sample import Sample
from sweepkit_tasks.class_weights import class_weights
from sweepkit_tasks.classify import Classify


def task_for(counts, *overrides):
    config = load("classify", overrides)
    train = [Sample("", label=name) for name, count in counts.items() for _ in range(count)]
    return Classify(config, sorted(counts), Classify.fit(config, train))


@pytest.mark.parametrize(
    ("counts", "metric"),
    [
        ({"a": 100, "b": 40}, "accuracy"),
        ({"a": 100, "b": 30}, "balanced_accuracy"),
        ({"a": 100, "b": 2}, "balanced_accuracy"),
        ({"a": 100, "b": 100, "c": 6}, "balanced_accuracy"),
        ({"a": 100, "b": 100, "a slip": 2}, "accuracy"),
    ],
)
def test_the_default_metric_follows_the_skew(counts, metric):
    task = task_for(counts)
    assert task.metric == metric
    assert ("skewed" in task.metric_reason) == (metric != "accuracy")


def test_each_class_weighs_the_same_and_a_stray_sample_no_more_than_a_rare_one():
    weights = class_weights({"a": 90, "b": 9, "a slip": 1})
    assert 90 * weights["a"] == pytest.approx(9 * weights["b"])
    assert weights["a slip"] == weights["b"]
    assert 90 * weights["a"] + 10 * weights["b"] == pytest.approx(100)


@pytest.mark.parametrize(("metric", "share"), [("null", 0.5), ("accuracy", 0.1), ("f1", 0.1)])
def test_the_loss_follows_the_metric(metric, share):
    """A model that knows nothing does best with the rare class at this probability."""
    task = task_for({"a": 90, "b": 10}, f"train.metric={metric}")
    rows = [task.targets(Sample("", label=label), None) for label in "a" * 9 + "b"]
    targets = {name: torch.tensor([row[name].item() for row in rows]) for name in rows[0]}
    logits = torch.tensor([1 - share, share]).log().requires_grad_()
    task.loss(logits.expand(10, 2), targets).backward()
    assert logits.grad.abs().max() < 1e-6


def test_a_model_of_version_1_keeps_its_metric_and_loss():
    task = Classify(load("classify"), ["a", "b"], {"counts": {"a": 90, "b": 10}})
    outputs, classes = torch.tensor([[2.0, 0], [1, 0]]), torch.tensor([0, 1])
    assert task.metric == "accuracy"
    assert task.loss(outputs, {"class": classes}) == functional.cross_entropy(outputs, classes)
