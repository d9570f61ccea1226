"""Run each task's default sweep, and each recipe, on real data: `make quality DATA=FOLDER`."""

import argparse
import shutil
from pathlib import Path

from benchmarks.common import empty_home, first_tiles, print_row, timed

BEES, COLORS = "two_class/hymenoptera_data", "colors/Dataset/final_data.csv"
IMM = r"data.group=^\d+"  # a name starts with the person's number
UDACITY = ("data.resplit=true", r"data.group=^(.*)_\d+")
LIGHT = ("model.name=resnet18.tv_in1k", "data.size=48")

# name: command, config, data, overrides
RUNS: dict[str, tuple[str, ...]] = {
    "classify": ("sweep", "classify", BEES),
    "localize": ("sweep", "localize", "raccoon"),
    "detect": ("sweep", "detect", "airplanes"),
    "rcnn": ("sweep", "airplanes-rcnn", "airplanes", *LIGHT),
    "imm": ("sweep", "keypoints", "imm_faces", IMM),
    "udacity": ("sweep", "keypoints", "faces68/udacity", *UDACITY),
    **{
        f"tabular-{s}": ("sweep", "tabular", COLORS, f"data.seed={s}", "train.metric=accuracy")
        for s in range(3)
    },
    "raccoon-vgg16": ("train", "raccoon-vgg16", "raccoon"),
    "airplanes-rcnn": ("train", "airplanes-rcnn", "airplanes-few", "options.proposals=100"),
    "nose-tip": ("train", "nose-tip", "imm_faces", IMM),
    "face-58": ("train", "face-58", "imm_faces", IMM),
    "face-68": ("train", "face-68", "faces68/udacity", *UDACITY),
    "doorstep": ("train", "doorstep", BEES),
    "colors": ("train", "colors", COLORS),
}


def hold_out_people(source: Path, target: Path) -> Path:
    """IMM with people 33 to 40 as its test split, as coursework on it has them."""
    for file in source.glob("*/[0-9]*"):
        folder = target / ("test" if int(file.name[:2]) > 32 else "train")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/quality.md describes")
    parser.add_argument("runs", nargs="*", help=f"of {', '.join(RUNS)}; all by default")
    arguments = parser.parse_args()
    print_row("Run", "Metric", "Validation", "Test", "Baseline", "Trials", "Time", heading=True)
    for name in arguments.runs or RUNS:
        command, config, data, *overrides = RUNS[name]
        with empty_home() as scratch:
            source = arguments.data.resolve() / data
            if data == "imm_faces":
                source = hold_out_people(source, scratch / "imm")
            elif data == "airplanes-few":  # VGG16 on every proposal wants a GPU
                source = first_tiles(source.with_name("airplanes"), scratch / "tiles", 14)
            seconds, result = timed(
                "sweepkit", command, config, f"data.source={source}", *overrides, "--json"
            )
        metric, test = result["metric"], result["test"]
        baseline = result["baselines"]["val" if test is None else "test"][metric]
        scores = (
            "-" if value is None else f"{value:.3f}" for value in (result["val"], test, baseline)
        )
        print_row(name, metric, *scores, result["trials"], f"{seconds:.0f} s")


if __name__ == "__main__":
    main()
