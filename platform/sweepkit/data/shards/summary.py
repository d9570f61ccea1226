"""What the user is told and shown about a set of shards."""

import io
import itertools
import random
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image
from rich.table import Table

from sweepkit.data import drawing
from sweepkit.data.shards import suspects
from sweepkit.data.shards.reader import ShardSet
from sweepkit.portable.images import open_image
from sweepkit.sample import SPLITS
from sweepkit.system.console import console, say

if TYPE_CHECKING:
    from sweepkit.data.shards.pack import Item

SHEET = "sheet.jpg"
_TILES, _SIDE, _ROWS = 24, 256, 20


def draw_sheet(folder: Path, items: list["Item"]) -> None:
    """A contact sheet that takes from every class in turn. Tables have none."""
    piles = defaultdict(list)
    for sample, picture in items:
        if picture:
            label = sample.objects[0].label if sample.objects else sample.label
            piles[label].append((sample, picture))
    chance = random.Random(0)
    hands = [chance.sample(pile, min(len(pile), _TILES)) for pile in piles.values()]
    chosen = filter(None, itertools.chain(*itertools.zip_longest(*hands)))
    tiles = []
    for sample, picture in itertools.islice(chosen, _TILES):
        image: Image.Image = open_image(io.BytesIO(picture.stored.read()))
        tiles.append(drawing.picture(image, drawing.truth_of(sample), side=_SIDE))
    if tiles:
        drawing.sheet(tiles).save(folder / SHEET, quality=88)


def _counts(shards: ShardSet) -> str:
    parts = [f"{shards.counts[split]:,} {split}" for split in SPLITS if shards.counts[split]]
    unit = "rows" if shards.labels == "table" else "images"
    count, skipped = len(shards.classes), len(shards.manifest["skipped"])
    return (
        f"Data: {', '.join(parts)} {unit}"
        + (f"; {count:,} class{'es' * (count > 1)}" if count else "")
        + (f"; {skipped:,} skipped" if skipped else "")
        + "."
    )


def brief(shards: ShardSet) -> str:
    """A line of counts, and one on the groups that were found."""
    more = " `sweepkit shard` says why." if shards.manifest["skipped"] else ""
    return "\n".join(filter(None, (_counts(shards) + more, shards.manifest.get("grouping"))))


def show(shards: ShardSet) -> None:
    """Print what the shards hold, and what was skipped, repaired or is worth knowing."""
    manifest = shards.manifest
    say(f"{_counts(shards)} Format: {manifest['format']}.", "bold")
    if shards.classes:
        console.print(_class_table(shards))
    say(sizes(shards))
    for repair, count in manifest["repairs"].items():
        say(f"{repair[0].upper()}{repair[1:]}: {count:,}.")
    by_reason = defaultdict(list)
    for each in manifest["skipped"]:
        by_reason[each["reason"]].append(each["file"])
    for reason, files in sorted(by_reason.items(), key=lambda pair: -len(pair[1]))[:8]:
        more = f" and {len(files) - 3:,} more" if len(files) > 3 else ""
        say(f"Skipped ({reason}): {', '.join(files[:3])}{more}", "yellow")
    if len(by_reason) > 8 or any(len(files) > 3 for files in by_reason.values()):
        say(f"Every skipped file is listed in {shards.path / 'manifest.json'}")
    for note in manifest["notes"]:
        say(note)
    if grouping := manifest.get("grouping"):
        say(grouping)
    suspects.show(shards)
    for warning in shards.warnings:
        say(warning, "bold yellow")
    say(f"Shards: {shards.path}")
    if (shards.path / SHEET).exists():
        say(f"Contact sheet: {shards.path / SHEET}")


def _class_table(shards: ShardSet) -> Table:
    counts = shards.manifest["class_counts"]
    splits = [split for split in SPLITS if shards.counts[split]]
    table = Table("class" if shards.labels in ("classes", "table") else "objects", box=None)
    for split in splits:
        table.add_column(split, justify="right")
    for name in shards.classes[:_ROWS]:
        table.add_row(name, *(f"{counts[split].get(name, 0):,}" for split in splits))
    if len(shards.classes) > _ROWS:
        table.add_row(f"and {len(shards.classes) - _ROWS:,} more")
    return table


def sizes(shards: ShardSet) -> str:
    sizes = shards.manifest["sizes"]
    if columns := sizes.get("columns"):
        more = f" and {len(columns) - _ROWS:,} more" if len(columns) > _ROWS else ""
        return f"Inputs: {', '.join(columns[:_ROWS])}{more}."
    low, middle, high = ("{}x{}".format(*sizes[key]) for key in ("smallest", "median", "largest"))
    line = (
        f"Image size: {low}." if low == high else f"Image sizes: {low} to {high}, median {middle}."
    )
    if sizes["points"]:
        line += f" {sizes['objects']:,} objects with {sizes['points']} points each."
    if sizes["empty"]:
        line += f" Images without objects, kept as negative examples: {sizes['empty']:,}."
    return line
