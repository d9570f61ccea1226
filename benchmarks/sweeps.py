"""Time the same sweep three ways, each from a cold start: `make bench DATA=FOLDER`."""

import argparse
import pickle
from pathlib import Path
from typing import Any

from benchmarks.common import ROOT, empty_home, first_tiles, print_row, timed
from sweepkit.config import space
from sweepkit.config.load import load
from sweepkit.search.prepare import prepare

SOURCES = {
    "bees": "two_class/hymenoptera_data",
    "raccoon": "raccoon",
    "colors": "colors/Dataset/final_data.csv",
    "bees-full": "two_class/hymenoptera_data",
    "faces": "imm_faces",
    "airplanes": "airplanes",
}
AIRPLANE_TILES = 60  # the stock peer searches every image again for each trial


def config_of(name: str) -> Path:
    return ROOT / "benchmarks" / "configs" / f"{name}.yaml"


def source_of(name: str, data: Path, scratch: Path) -> Path:
    source = data / SOURCES[name]
    return first_tiles(source, scratch / "tiles", AIRPLANE_TILES) if name == "airplanes" else source


def time_sweep(name: str, source: Path) -> tuple[float, Any]:
    with empty_home():
        return timed("sweepkit", "sweep", config_of(name), f"data.source={source}", "--json")


def compare(name: str, data: Path, sides: list[str]) -> None:
    results = {}
    with empty_home() as scratch:
        source = source_of(name, data, scratch)
        # Not timed: the weights are fetched, and the peers are handed the checked, split data.
        config = load(config_of(name), [f"data.source={source}"])
        workspace = prepare(config, space.corners(config))
        task = workspace.task(config)
        plan = scratch / "plan"
        plan.write_bytes(pickle.dumps((config, workspace.shards.file, task.metrics[task.metric])))
        for side in sides[:-1]:
            with empty_home():
                results[side] = timed("benchmarks.peer_sweep", side, plan)
        results["sweepkit"] = time_sweep(name, source)
    own = results["sweepkit"][0]
    ratios = ", ".join(f"{results[side][0] / own:.1f}x" for side in sides[:-1])
    scores = ", ".join(f"{result['val']:.3f}" for _, result in results.values())
    seconds = (f"{seconds:.1f} s" for seconds, _ in results.values())
    print_row(name, *seconds, ratios, f"{task.metric} {scores}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/quality.md describes")
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(SOURCES)}; all by default")
    parser.add_argument("--peers", nargs="*", default=["stock", "expert"])
    arguments = parser.parse_args()
    sides = [*arguments.peers, "sweepkit"]
    print_row("Workload", *sides, "Faster by", "Best validation score of each", heading=True)
    for name in arguments.workloads or SOURCES:
        compare(name, arguments.data.resolve(), sides)


if __name__ == "__main__":
    main()
