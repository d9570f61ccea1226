"""`sweepkit sweep` on the head: ray submit CLUSTER infra/submit.py -- CONFIG KEY=VALUE..."""

import os
import sys

if __name__ == "__main__":
    os.environ.setdefault("RAY_ADDRESS", "auto")
    # The launcher sets this to 1, but packing and scoring should use all cores.
    os.environ.pop("OMP_NUM_THREADS", None)
    os.execv(sys.executable, [sys.executable, "-m", "sweepkit", "sweep", *sys.argv[1:]])
