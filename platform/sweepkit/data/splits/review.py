"""Say what may make a split's scores wrong: leaks, wrong labels, and data that drifts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sweepkit.data.splits import heads
from sweepkit.data.splits.leaks import CERTAIN, Leak, find_leaks
from sweepkit.data.splits.related import Related
from sweepkit.data.splits.survey import Survey
from sweepkit.sample import SPLITS, Sample

_NAMED = 3  # files in a warning
_LISTED = "`sweepkit shard` gives the whole list."
_ADVICE = " For a new split, set data.resplit=true, or another data.seed if sweepkit made this one."
_MANY_LEAKS = 0.02  # of a split; fewer suspected ones are listed without a warning
_DRIFT_ERRORS, _DRIFT_LEAST, _DRIFT_RATIO = 3, 0.02, 1.25

type Suspect = dict[str, str]  # file, split, kind ("leak" or "label"), reason, and other


def review(related: Related, splits: Sequence[str]) -> dict[str, Any]:
    """For the manifest: counts of `leaks`, `suspects`, `warnings`, and a note on the `grouping`."""
    samples, survey = related.samples, related.survey
    leaks = find_leaks(related, splits)
    counts = {split: sum(splits[leak.position] == split for leak in leaks) for split in SPLITS[1:]}
    suspects = [
        _suspect(samples[index], splits[index], "leak", reason, samples[other].file)
        for index, other, reason in leaks
    ]
    warnings = list(_leak_warning(related, leaks, counts, Counter(splits)))
    if survey and "train" in splits:
        doubts = list(_doubts(survey, samples, splits))
        suspects += doubts
        warnings += [*_label_warning(doubts), *_coarse_warning(survey, samples)]
        warnings += _drift_warning(survey, related.group_numbers)
    return {
        "leaks": counts,
        "suspects": suspects,
        "warnings": warnings,
        "grouping": " ".join(_grouping(related)),
    }


def _suspect(sample: Sample, split: str, kind: str, reason: str, other: str) -> Suspect:
    return {"file": sample.file, "split": split, "kind": kind, "reason": reason, "other": other}


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _leak_warning(
    related: Related, leaks: list[Leak], counts: dict[str, int], sizes: Counter[str]
) -> Iterator[str]:
    samples = related.samples
    many = any(count > _MANY_LEAKS * sizes[split] for split, count in counts.items())
    if many or any(leak.reason in CERTAIN for leak in leaks):
        shares = [f"{count:,} of {sizes[s]:,} {s}" for s, count in counts.items() if count]
        named = [f"{samples[i].file} ({reason} as {samples[j].file})" for i, j, reason in leaks]
        group = related.group_numbers
        mendable = any(group[index] == group[other] for index, other, _ in leaks)
        yield (
            f"The split leaks: {' and '.join(shares)} samples seem to show the same thing as one "
            f"in an earlier split, so the scores may be too good: {_some(named)}. {_LISTED}"
        ) + _ADVICE * mendable


def _doubts(survey: Survey, samples: Sequence[Sample], splits: Sequence[str]) -> Iterator[Suspect]:
    if survey.labelled and survey.features is not None:
        for at, likelier, _ in heads.doubtful_labels(survey.features, survey.strata):
            index, name = survey.order[at], str(survey.classes[likelier])
            reason = f"labelled {samples[index].label}, looks like {name}"
            yield _suspect(samples[index], splits[index], "label", reason, name)


def _label_warning(doubts: list[Suspect]) -> Iterator[str]:
    if doubts:
        named = [f"{each['file']} (looks like {each['other']})" for each in doubts]
        count = f"{len(doubts):,} label{'s' * (len(doubts) > 1)}"
        yield f"{count} may be wrong: {_some(named)}. {_LISTED}"


def _coarse_warning(survey: Survey, samples: Sequence[Sample]) -> Iterator[str]:
    if survey.series and (sets := survey.series.coarse):
        first, last = (samples[survey.order[sets[0][at]]].file for at in (0, -1))
        yield (
            f"The names divide the photos into {len(sets):,} series that each look alike, such as "
            f"{first} to {last}. They are too few to hold one out, so a new series may score lower."
        )


def _drift_warning(survey: Survey, group: np.ndarray) -> Iterator[str]:
    if not survey.labelled or survey.vectors is None:
        return
    grouped, ordered, error = heads.drift(survey.vectors, survey.strata, group[survey.order])
    low, high = sorted((grouped, ordered))
    if high - low < max(_DRIFT_LEAST, _DRIFT_ERRORS * error) or 1 - low < _DRIFT_RATIO * (1 - high):
        return
    figures = (
        f"a quick model is right on {grouped:.0%} of held-out groups, and on {ordered:.0%} of a "
        "third of each class held out in the order of the names"
    )
    if ordered < grouped:
        yield (
            f"The data drifts along the order of its files: {figures}. The next files may score "
            "below the interval."
        )
    else:
        yield (
            f"Later files show the same things as earlier ones: {figures}. The scores are for new "
            "things. More photos of the same ones may score above the interval."
        )


def _grouping(related: Related) -> Iterator[str]:
    if (survey := related.survey) is None:
        return
    if survey.series and (survey.series.keyed or survey.series.links):
        sets = sorted((each for each in related.groups if len(each) > 1), key=len)
        if sets:
            named = _some([related.samples[index].file for index in sets[len(sets) // 2]])
            yield (
                f"Groups of photos that seem to show one thing: {len(sets):,}, with "
                f"{sum(map(len, sets)):,} photos, such as {named}. data.group sets other groups."
            )
    if survey.lacks_weights:
        yield (
            "Without the weights of the network that compares photos, only names and thumbnails "
            "were compared, and no label was checked."
        )
