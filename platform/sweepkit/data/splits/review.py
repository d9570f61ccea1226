"""Say what may make a split's scores wrong, whoever made the split."""

from collections.abc import Sequence
from typing import Any

from sweepkit.data.splits.duplicates import NEAR
from sweepkit.data.splits.related import Related
from sweepkit.sample import SPLITS


def review(related: Related, splits: Sequence[str]) -> dict[str, Any]:
    """Findings for the manifest: `leaks`, `suspects` and `warnings`."""
    everyone, leaks = range(len(splits)), {"val": 0, "test": 0}
    for position, split in enumerate(SPLITS[1:], 1):
        earlier = [index for index in everyone if splits[index] in SPLITS[:position]]
        if earlier and (own := [index for index in everyone if splits[index] == split]):
            pairs = related.thumbnails.pairs(own, earlier) if related.thumbnails else []
            leaked = {index for distance, index, _ in pairs if distance <= NEAR}
            for values in (related.contents, related.keys):
                seen = {values[index] for index in earlier} - {None}
                leaked.update(index for index in own if values[index] in seen)
            leaks[split] = len(leaked)
    return {"leaks": leaks, "suspects": [], "warnings": []}
