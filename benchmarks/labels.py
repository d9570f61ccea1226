"""Plant wrong labels, and count those that `shard` names: `python -m benchmarks.labels FOLDER`."""

import argparse
import random
import shutil
from pathlib import Path

from benchmarks.common import empty_home, print_row, timed

SHARE = 0.03
SEEDS = 3


def plant(source: Path, target: Path, seed: int) -> set[str]:
    """Copy class folders, with some files in another class. Returns their new names."""
    chance, files = random.Random(seed), sorted(source.glob("*/*"))
    classes = sorted({file.parent.name for file in files})
    moved, planted = set(chance.sample(files, round(SHARE * len(files)))), set()
    for file in files:
        name = f"{file.parent.name}/{file.name}"
        if file in moved:
            other = chance.choice([each for each in classes if each != file.parent.name])
            planted.add(name := f"{other}/{file.stem}_{len(planted)}{file.suffix}")
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target / name)
    return planted


def named(source: Path) -> set[str]:
    _, result = timed("sweepkit", "shard", "classify", f"data.source={source}", "--json")
    return {each["file"] for each in result["suspects"] if each["kind"] == "label"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of data sets, each of class folders")
    print_row("Data", "Named as published", "Planted", "Precision", "Recall", heading=True)
    for source in sorted(filter(Path.is_dir, parser.parse_args().data.resolve().iterdir())):
        planted = found = right = 0
        with empty_home() as scratch, empty_home():
            clean = f"{len(named(source))} of {len(list(source.glob('*/*'))):,}"
            for seed in range(SEEDS):
                wrong = plant(source, scratch / str(seed), seed)
                suspects = named(scratch / str(seed))
                planted, found = planted + len(wrong), found + len(suspects)
                right += len(wrong & suspects)
        shares = f"{right / max(1, found):.2f}", f"{right / planted:.2f}"
        print_row(source.name, clean, planted, *shares)


if __name__ == "__main__":
    main()
