"""Check that the printed score holds: `python -m benchmarks.holdout FOLDER [KEY=VALUE ...]`.

Each data set in FOLDER is trained on without the last quarter of each class, in the natural order
of the names. The model is then scored on that quarter.
"""

import argparse
import shutil
from pathlib import Path

from benchmarks.common import empty_home, print_row, timed
from sweepkit.data.splits.names import natural


def hold_out_last_quarter(source: Path, scratch: Path) -> tuple[Path, Path]:
    earlier, later = scratch / source.name, scratch / "later"
    for folder in filter(Path.is_dir, source.iterdir()):
        files = sorted(folder.iterdir(), key=lambda file: natural(file.name))
        for index, file in enumerate(files):
            target = (earlier if index < len(files) - len(files) // 4 else later) / folder.name
            target.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
    return earlier, later


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of data sets, each of class folders")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--command", choices=("sweep", "train"), default="sweep")
    parser.add_argument("--sets", nargs="+", help="all by default")
    arguments = parser.parse_intermixed_args()
    data = arguments.data.resolve()
    headings = "Data", "Metric", "Validation", "Test", "Interval", "Last quarter", "Warnings"
    print_row(*headings, heading=True)
    for name in arguments.sets or sorted(each.name for each in data.iterdir() if each.is_dir()):
        with empty_home() as scratch, empty_home():
            earlier, later = hold_out_last_quarter(data / name, scratch)
            settings = f"data.source={earlier}", *arguments.overrides, "--json"
            _, result = timed("sweepkit", arguments.command, "classify", *settings)
            _, scored = timed("sweepkit", "evaluate", result["model"], later, "--json")
        metric, (low, high) = result["metric"], result["interval"]
        score = scored["scores"][metric]
        verdict = "below" if score < low else "above" if score > high else "inside"
        # A warning's first clause says what kind it is.
        warnings = "; ".join(each.split(": ")[0].rstrip(".") for each in result["warnings"])
        scores = ("-" if result[key] is None else f"{result[key]:.3f}" for key in ("val", "test"))
        interval, last = f"{low:.3f} to {high:.3f}", f"{score:.3f}, {verdict}"
        print_row(name, metric, *scores, interval, last, warnings or "none")


if __name__ == "__main__":
    main()
