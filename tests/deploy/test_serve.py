import contextlib
import io
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
from PIL import Image
from torch.nn.modules.module import register_module_forward_hook

from sweepkit import api
from sweepkit.deploy.limits import CONNECTIONS, MEMORY
from sweepkit.deploy.serve import open_on_one_thread
from tests.deploy.servers import browsing, needs_browser, serving
from tests.support import command, run

TOKEN = "a-token-for-this-test"


@pytest.fixture(scope="module")
def server(trained):
    with serving(command("serve", trained("classify").exported, "--max-megabytes", 1)) as started:
        yield started


def test_sixteen_clients_get_their_own_answers_and_memory_stays_flat(trained, server):
    (url, process), made = server, trained("classify")
    bodies = [file.read_bytes() for file in made.source.glob("*/*")]
    wanted = list(api.load(made.result.model).predict_many(bodies))

    def client(number):
        with requests.Session() as session:
            for turn in range(63):
                at = (7 * number + turn) % len(bodies)
                answer = session.post(f"{url}/predict", bodies[at]).json()
                assert answer == pytest.approx(wanted[at], abs=1e-4)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client, range(16)))
        before = process.memory_info().rss
        list(pool.map(client, range(16)))
    assert process.memory_info().rss - before < 3e6
    assert {link.laddr.ip for link in process.net_connections("tcp")} == {"127.0.0.1"}


def test_one_thread_loads_and_runs_a_trained_model(trained):
    made, threads = trained("classify"), set()
    files = list(made.source.glob("*/*"))[:8]
    with register_module_forward_hook(lambda *_: threads.add(threading.get_ident())):
        predictor = open_on_one_thread(Path(made.result.model))
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(predictor.predict, files))
    assert len(threads) == 1
    assert found == list(map(api.load(made.result.model).predict, files))


def test_bad_requests_get_a_reason(trained, server):
    url, photo = f"{server[0]}/predict", (trained("classify").source / "red" / "1.jpg").read_bytes()
    Image.new("1", (9000, 9000)).save(huge := io.BytesIO(), "png")
    cases = [
        ({"data": b""}, 400, "as the body"),
        ({"files": {"file": photo}}, 400, "as the body"),
        ({"data": b"words"}, 400, "not an image"),
        ({"data": photo[:-200]}, 400, "truncated"),
        ({"data": huge.getvalue()}, 400, "pixels"),
        ({"data": photo, "params": {"box": "0,0,9,9"}}, 400, "takes boxes"),
        ({"data": bytes(1_000_001)}, 413, "over 1 MB"),
        ({"data": iter([bytes(600_000)] * 2)}, 413, "over 1 MB"),
        ({"data": photo, "headers": {"Host": "other.example"}}, 403, "localhost"),
    ]
    for request, status, reason in cases:
        reply = requests.post(url, **request)
        assert reply.status_code == status and reason in reply.json()["error"]
    assert requests.post(url, photo).ok


def test_beyond_loopback_needs_a_token(monkeypatch):
    monkeypatch.delenv("SWEEPKIT_TOKEN", raising=False)
    done = run("serve", "no-model", "--host", "0.0.0.0", code=2, timeout=60)
    assert "SWEEPKIT_TOKEN" in done.stderr


def test_rows_with_a_token(trained):
    folder, row = trained("tabular").exported, {"size": 20, "zone": "002", "weight": None}
    wanted, right = api.load(folder).predict(row), {"Authorization": f"Bearer {TOKEN}"}
    with serving(command("serve", folder), env=os.environ | {"SWEEPKIT_TOKEN": TOKEN}) as (url, _):
        url += "/predict"
        for headers in ({}, {"Authorization": "Bearer wröng"}):
            assert requests.post(url, json=row, headers=headers).status_code == 401
        assert requests.post(url, json=row, headers=right).json() == wanted
        assert len(requests.post(url, json=[row] * 3, headers=right).json()) == 3
        for body in ({"size": 1}, [row, 5], row | {"size": [1]}, row | {"size": 10**400}, "text"):
            assert requests.post(url, json=body, headers=right).status_code == 400


def test_boxes_in_the_query(trained):
    made = trained("keypoints")
    photo = made.source.with_name("0.png").read_bytes()
    wanted = api.load(made.exported).predict_objects(photo, [(0, 0, 60, 60), (70, 0, 130, 60)])
    with serving(command("serve", made.exported)) as (url, _):
        assert requests.post(f"{url}/predict?box=0,0,60,60&box=70,0,130,60", photo).json() == wanted
        for box in ("1,2,3", "a,b,c,d", "0,0,nan,9", "9,9,1,1", "0,0,1e9,1e9"):
            assert requests.post(f"{url}/predict?box={box}", photo).status_code == 400


@needs_browser
def test_the_openapi_page_works_offline(trained, server):
    with browsing(server[0]) as (page, refused):
        page.goto(f"{server[0]}/docs")
        page.get_by_text("/predict").click()
        page.get_by_text("Try it out").click()
        page.set_input_files("input[type=file]", trained("classify").source / "red" / "1.jpg")
        page.get_by_role("button", name="Execute").click()
        assert '"red"' in page.locator(".live-responses-table pre").first.inner_text()
    assert not refused


@contextlib.contextmanager
def stalled(url, count, sent):
    """Connections that send these bytes, as far as the server takes them, and then nothing."""
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", int(url.rpartition(":")[2]))
        links = [stack.enter_context(socket.create_connection(address)) for _ in range(count)]
        for link in links:
            link.settimeout(0.05)
            with contextlib.suppress(OSError):
                link.sendall(sent)
            link.settimeout(30)
        yield links


def upload(promised, sent):
    head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {promised}\r\n\r\n"
    return head.encode() + bytes(sent)


@pytest.mark.parametrize("sent", [b"", upload(1000, 10)], ids=["silent", "uploading"])
def test_stalled_connections_give_way_to_new_ones(trained, server, sent):
    (url, process), photo = server, (trained("classify").source / "red" / "1.jpg").read_bytes()
    with stalled(url, CONNECTIONS + 100, sent):
        assert requests.get(f"{url}/health", timeout=30).ok
        assert requests.post(f"{url}/predict", photo, timeout=30).ok
        assert len(process.net_connections("tcp")) <= CONNECTIONS + 1


@pytest.mark.slow
def test_stalled_uploads_are_bounded_in_memory_and_time(trained):
    made = trained("classify")
    photo = (made.source / "red" / "1.jpg").read_bytes()
    with serving(command("serve", made.exported)) as (url, process):
        before = process.memory_info().rss
        with (
            stalled(url, 30, upload(19_500_000, 19_000_000)) as uploads,
            stalled(url, 1, b"GET /hea") as (idle,),
        ):
            assert requests.post(f"{url}/predict", photo, timeout=30).ok
            assert process.memory_info().rss - before < 2 * MEMORY
            assert uploads[0].recv(12) == b"HTTP/1.1 408"
            assert {link.recv(12)[-3:] for link in uploads[1:]} <= {b"408", b"503"}
            assert idle.recv(1) == b""
        with ThreadPoolExecutor(12) as pool:  # more than the memory holds: they take turns
            replies = pool.map(
                requests.post, [f"{url}/predict"] * 12, [photo + bytes(17_000_000)] * 12
            )
        assert all(reply.ok for reply in replies)
