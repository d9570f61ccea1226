"""Reasons not to take a score at face value."""

import math
from collections.abc import Iterator, Mapping, Sequence

from sweepkit.data.question import Question
from sweepkit.sample import Sample
from sweepkit.scores.giveaways import giveaways
from sweepkit.scores.scorecard import Scorecard
from sweepkit.task import Task

NAMED = 5  # classes or columns in one warning
PERFECT, HIGH = 0.995, 0.9  # from HIGH up, a table is searched for columns that give the label away
FEWEST_PERFECT = 30  # samples; an ordinary model is often right on fewer
NOUNS = {"train": "training", "val": "validation", "test": "test", "all": "scored"}


def score_warnings(
    task: Task, cards: Mapping[str, Scorecard], samples: Sequence[Sample]
) -> list[str]:
    """`cards` are by split, or under "all"; the last is the score that is quoted.

    `samples` are any of the same data, in which to look for the cause of a perfect score.
    """
    split, card = [*cards.items()][-1]
    found = [*_baseline(task, NOUNS[split], card), *_perfect(task, [*cards.values()], samples)]
    if card.absent:
        one = len(card.absent) == 1
        found.append(
            f"No {NOUNS[split]} sample has the class{'' if one else 'es'} {_listed(card.absent)}, "
            f"so the score says nothing about {'it' if one else 'them'}."
        )
    if task.metric == "balanced_accuracy" and "val" in cards:
        classes = cards["val"].classes
        if few := [name for name, each in classes.items() if 0 < each["samples"] <= 2]:
            found.append(
                f"Validation has only one or two samples of {_listed(few)}, and each class counts "
                "the same, so luck has a large part in the score. More samples of the rarest "
                "classes would help most."
            )
    return found


def target_of(task: Task) -> str | None:
    """The column that the model predicts, if its labels came from a column with a known name."""
    return Question.of(task).target


def _baseline(task: Task, noun: str, card: Scorecard) -> Iterator[str]:
    value, baseline = card.scores[task.metric], card.baselines[task.metric]
    if not card.beats_baseline and math.isfinite(value + baseline):
        ahead = value > baseline if task.metrics[task.metric] else value < baseline
        yield (
            f"The model {'may be' if ahead else 'is'} no better than the trivial baseline: "
            f"{task.metric} {value:.4f} against {baseline:.4f}, on {card.samples:,} {noun} "
            f"sample{'s' * (card.samples > 1)}. "
            + ("Luck can explain that lead. " * ahead)
            + "Check the labels, train for longer, or add data."
        )


def _perfect(task: Task, cards: list[Scorecard], samples: Sequence[Sample]) -> Iterator[str]:
    count = sum(card.samples for card in cards)
    value = sum(card.scores[task.metric] * card.samples for card in cards) / count
    higher = task.metrics[task.metric]
    perfect = count >= FEWEST_PERFECT and (PERFECT <= value <= 1 if higher else value == 0)
    columns = [column["name"] for column in task.spec().columns]
    suspect = perfect or (higher and HIGH <= value <= 1)
    found = giveaways(samples, columns) if suspect and columns and cards[0].classes else []
    opening = f"The score is suspiciously {'perfect' if perfect else 'high'}."
    target = f"the target {name!r}" if (name := target_of(task)) else "the target"
    if found:
        names = [name for each in found for name in each]
        how = "gives" if len(names) == 1 else "each give" if len(found) > 1 else "together give"
        yield (
            f"{opening} The column{'s' * (len(names) > 1)} {_listed(names)} {how} {target} away. "
            "If another column was meant, set data.target. Leave out inputs that new rows will not "
            "have with data.ignore."
        )
    elif perfect and columns:
        yield f"{opening} Check that {target} is the right column, and that no input repeats it."
    elif perfect:
        yield (
            f"{opening} The task may be easy, or the images may give the label away, by their "
            "background or as copies across the splits. Try the model on images from another day."
        )


def _listed(names: Sequence[str]) -> str:
    shown = [repr(name) for name in names[:NAMED]]
    shown += [f"{len(names) - NAMED:,} more"] * (len(names) > NAMED)
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))
