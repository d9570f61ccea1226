"""What each patch buys: python -m benchmarks.patches DATA [PATCH...]

Each is timed on the `make bench` workload that it is meant for, as a whole command, with all
patches and without that one, in turns.
"""

import argparse
import statistics
from pathlib import Path

from benchmarks.common import empty_home, print_row
from benchmarks.sweeps import source_of, time_sweep
from sweepkit.patches import PATCHES, SWITCH
from sweepkit.system.process import environment

WORKLOADS = dict.fromkeys(PATCHES, "raccoon") | {"cpu_layers": "airplanes", "cpu_tape": "colors"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/quality.md describes")
    parser.add_argument("patches", nargs="*", default=list(PATCHES))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print_row("Patch", "Workload", "With", "Without", "Saves", heading=True)
    for workload in dict.fromkeys(WORKLOADS[patch] for patch in arguments.patches):
        own = [patch for patch in arguments.patches if WORKLOADS[patch] == workload]
        runs: dict[str, list[float]] = {left_out: [] for left_out in ("", *own)}
        with empty_home() as scratch:
            source = source_of(workload, arguments.data.resolve(), scratch)
            for left_out in [*runs] * arguments.runs:
                with environment({SWITCH: left_out}):
                    runs[left_out].append(time_sweep(workload, source)[0])
        for patch in own:
            on, off = (statistics.median(runs[each]) for each in ("", patch))
            times = f"{on:.1f} s", f"{off:.1f} s", f"{1 - on / off:.0%}"
            print_row(f"`{patch}`", f"`{workload}`", *times)


if __name__ == "__main__":
    main()
