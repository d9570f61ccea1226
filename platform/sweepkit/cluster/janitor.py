"""Clean up after a driver that was killed outright: `python janitor.py FOLDER PID...`.

Ray's agents would outlive it by a minute. Standard input closes when the driver is gone; a driver
that ends in good order kills this process first.
"""

import contextlib
import os
import shutil
import signal
import sys

if __name__ == "__main__":
    sys.stdin.read()
    for pid in sys.argv[2:]:
        with contextlib.suppress(OSError):
            os.kill(int(pid), getattr(signal, "SIGKILL", signal.SIGTERM))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
