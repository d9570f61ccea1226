"""Look samples up in the record of splits, and enter them in it."""

import json
from collections.abc import Sequence

from sweepkit.config.schema import DataConfig
from sweepkit.data.shards import version1
from sweepkit.data.shards.images import Picture
from sweepkit.data.shards.reader import ShardSet
from sweepkit.data.splits.assign import NOT_TEST, Given, History, Plan, plan_splits
from sweepkit.data.splits.earlier import Cells, earlier_photos, earlier_rows
from sweepkit.data.splits.record import Record
from sweepkit.data.splits.related import Related
from sweepkit.sample import SPLITS, Sample

_GIVEN = "the source's own"


def _settings(data: DataConfig) -> dict[Given, str]:
    """What a sample's split is recorded under, by what its source says of it."""
    return dict[Given, str].fromkeys(SPLITS, _GIVEN) | {
        given: json.dumps([float(data.val), float(test), bool(data.group)])
        for given, test in ((None, data.test), (NOT_TEST, 0))
    }


def recognise(
    record: Record, samples: Sequence[Sample], pictures: Sequence[Picture]
) -> dict[str, list[str]]:
    """Add new samples to the record, with the splits that they had in another form.

    Returns the earlier fingerprints of the photos that were saved again.
    """
    if not pictures:
        _recognise_rows(record, samples)
        return {}
    known, here = record.photos(), {each.digest: each.thumbnail for each in pictures}
    new, gone = [x for x in here if x not in known], [x for x in known if x not in here]
    pairs = earlier_photos([here[x] for x in new], record.thumbnails(gone)) if new and gone else {}
    record.copy_splits({new[ours]: gone[theirs] for ours, (theirs, _) in pairs.items()})
    known |= {new[ours]: gone[theirs] for ours, (theirs, sure) in pairs.items() if sure}
    record.add_photos((mark, here[mark], known.get(mark)) for mark in new)

    def forms(mark: str) -> list[str]:
        return [earlier, *forms(earlier)] if (earlier := known.get(mark)) else []

    return {mark: forms(mark) for mark in here if known.get(mark)}


def _recognise_rows(record: Record, samples: Sequence[Sample]) -> None:
    known, here = record.row_fingerprints(), {each.fingerprint for each in samples}
    if not (new := [each for each in samples if each.fingerprint not in known]):
        return
    rows, found = Cells.of(new), dict[str, str]()
    for table in record.tables():
        ours = rows.only([at for at, mark in enumerate(rows.fingerprints) if mark not in found])
        theirs = table.only([at for at, mark in enumerate(table.fingerprints) if mark not in here])
        if ours.fingerprints and theirs.fingerprints:
            for a, b in earlier_rows(ours, theirs).items():
                found.setdefault(ours.fingerprints[a], theirs.fingerprints[b])
    record.add_rows(rows)
    record.copy_splits(found)


def plan_and_enter(
    record: Record,
    related: Related,
    strata: Sequence[str],
    given: Sequence[Given],
    data: DataConfig,
) -> Plan:
    """Give each sample a split, the one that it had where it can, and record the new ones."""
    history = _look_up(record, related.samples, given, data)
    free = {index: split for index, split in history.kept.items() if given[index] not in SPLITS}
    plan = plan_splits(related, strata, given, History(free, history.wished), data)
    # Splits that were set aside for a part of the data still hold for the whole.
    changed = {
        index: split
        for index, split in enumerate(plan.splits)
        if history.kept.get(index) != split and not (plan.anew and index in free)
    }
    _enter(record, related.samples, given, changed, data)
    return plan


def _look_up(
    record: Record, samples: Sequence[Sample], given: Sequence[Given], data: DataConfig
) -> History:
    known, settings = record.splits(data.seed), _settings(data)
    kept, wished = {}, {}
    for index, (sample, stated) in enumerate(zip(samples, given, strict=True)):
        had = known.get(sample.fingerprint, {})
        if settings[stated] in had:
            kept[index] = had[settings[stated]]
        elif others := [x for name, x in had.items() if not (data.resplit and name == _GIVEN)]:
            wished[index] = others[-1]
    return History(kept, wished)


def _enter(
    record: Record,
    samples: Sequence[Sample],
    given: Sequence[Given],
    splits: dict[int, str],
    data: DataConfig,
) -> None:
    """Record the `splits` of the samples at these positions."""
    settings = _settings(data)
    entries = ((settings[given[at]], samples[at].fingerprint, x) for at, x in splits.items())
    record.add_splits(data.seed, entries)


def carry_over(
    record: Record, samples: Sequence[Sample], stated: Sequence[Given], data: DataConfig
) -> tuple[str, list[str]] | None:
    """Enter the splits of the home's version 1 shards that have these settings, once.

    If such a set holds just these samples, returns its hash and the split of each sample.
    """
    same = None
    for folder in version1.made_with(data, samples):
        if not record.carry(folder):
            continue
        old = ShardSet(folder)
        pictures = version1.pictures_of([blob for _, blob in old.shards.images])
        found = version1.samples_of(folder, pictures)
        splits = [name for name in SPLITS for _ in range(old.counts[name])]
        notes = " ".join(old.manifest["notes"])
        given: list[Given] = [*splits] if "own split was kept" in notes else [None] * len(splits)
        if "taken from its training split" in notes:
            given = [each if each == "test" else NOT_TEST for each in splits]
        recognise(record, found, pictures)
        kept = _look_up(record, found, given, data).kept
        # Of equal rows in several splits, the one that was trained on is entered last, and holds.
        new = {at: splits[at] for at in reversed(range(len(found))) if at not in kept}
        _enter(record, found, given, new, data)
        had = {each[0].file: each for each in zip(found, given, splits, strict=True)}
        now = zip(samples, stated, strict=True)
        if len(had) == len(samples) and all(had.get(s.file, ())[:2] == (s, x) for s, x in now):
            same = same or (old.hash, [had[sample.file][2] for sample in samples])
    return same
