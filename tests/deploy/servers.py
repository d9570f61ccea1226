"""Real servers on loopback, and a real browser that can reach nothing else."""

import contextlib
import shutil
import socket
import subprocess
import time

import psutil
import pytest
import requests

QUIET_BROWSER = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


@contextlib.contextmanager
def serving(command, **options):
    """Run `command` with a free --port. Yields its address and its process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process, url = (
        psutil.Popen([*command, "--port", str(port)], stdout=subprocess.DEVNULL, **options),
        f"http://127.0.0.1:{port}",
    )
    try:
        deadline = time.monotonic() + 240
        while True:
            assert process.poll() is None and time.monotonic() < deadline, "it did not start"
            with contextlib.suppress(requests.RequestException):
                if requests.get(f"{url}/health", timeout=5).ok:
                    break
            time.sleep(0.1)
        yield url, process
    finally:
        family = [*process.children(recursive=True), process] if process.poll() is None else []
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


@contextlib.contextmanager
def browsing(allowed):
    """Yields a page, and the list of what it asked for outside `allowed` and was refused."""
    from playwright.sync_api import sync_playwright

    refused = []

    def refuse(route):
        refused.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET_BROWSER.split())
        page = browser.new_page(viewport={"width": 1900, "height": 1200})
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith((allowed, "blob:", "data:")), refuse)
        yield page, refused
        browser.close()
