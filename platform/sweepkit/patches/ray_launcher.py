"""What Ray starts in place of a worker. It asks `ray_workers` for one, and ends with it."""

import contextlib
import json
import os
import socket
import sys

if __name__ == "__main__":
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as link:
        link.connect(os.environ["SWEEPKIT_PREFORK"])
        link.sendall(json.dumps([sys.argv[1:], dict(os.environ)]).encode() + b"\n")
        if link.recv(1):
            sys.exit(len(link.recv(1)))
    # The server has died, as any process may when memory is short.
    usual = [sys.executable, "-Pm", "ray._private.workers.setup_worker"]
    os.execv(sys.executable, [*usual, *sys.argv[1:]])
