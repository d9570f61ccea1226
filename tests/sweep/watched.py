"""Run a command while noting what it listens on and what it asks of the web."""

import contextlib
import os
import socketserver
import subprocess
import threading
import time
from dataclasses import dataclass, field

import psutil

from sweepkit.system.privacy import SILENT

# MLflow sends nothing under CI or pytest, which would hide what it does for users.
QUIETING = (*SILENT, "CI", "GITHUB_ACTIONS", "PYTEST_CURRENT_TEST", "DO_NOT_TRACK")


@contextlib.contextmanager
def recording_proxy():
    """Yields a user's environment with all HTTP sent to a proxy that forwards nothing."""
    requests = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline().decode().strip())
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {
            name: value
            for name, value in os.environ.items()
            if name not in QUIETING and not name.startswith(("RAY_", "HF_HUB_OFFLINE", "AWS_EC2"))
        }
        address = f"http://127.0.0.1:{server.server_address[1]}"
        for name, value in {"http": address, "https": address, "no": "127.0.0.1,localhost"}.items():
            environment |= {f"{name}_proxy": value, f"{name.upper()}_PROXY": value}
        try:
            yield environment, requests
        finally:
            server.shutdown()


@dataclass
class Watched:
    process: subprocess.Popen
    family: set = field(default_factory=set)
    listeners: set = field(default_factory=set)
    peers: set = field(default_factory=set)

    def until(self, condition=lambda: False, seconds=400):
        """Watch until the command ends or the condition holds."""
        deadline = time.monotonic() + seconds
        root = psutil.Process(self.process.pid)
        while self.process.poll() is None and not condition():
            if time.monotonic() > deadline:
                self.process.kill()
                raise TimeoutError(self.process.args)
            with contextlib.suppress(psutil.Error):
                for member in (root, *root.children(recursive=True)):
                    self.family.add(member)
                    for link in member.net_connections("tcp"):
                        if link.status == psutil.CONN_LISTEN:
                            self.listeners.add(link.laddr.ip)
                        elif link.raddr:
                            self.peers.add(link.raddr.ip)
            time.sleep(0.25)
        return self

    def survivors(self):
        _, alive = psutil.wait_procs(list(self.family), timeout=20)
        return [each.cmdline() for each in alive if each.status() != psutil.STATUS_ZOMBIE]
