"""What `predict` and `serve` add to the bare model and decoding. Run it on an idle machine.

    python benchmarks/using.py

The model is a ResNet-18 at 224 pixels with random weights, on generated 640x480 JPEGs. "Bare" is
one thread that decodes and resizes with Pillow, then calls the network. Start-up is not counted.
"""

import http.client
import io
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from sweepkit import api
from sweepkit.deploy.inputs import gather
from sweepkit.deploy.predict import predict
from sweepkit.portable.predictor import Predictor

IMAGES, BATCH, CLIENTS = 96, 32, 16


def write_photos(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for index in range(IMAGES):
        (folder / str(index % 2)).mkdir(parents=True, exist_ok=True)
        ground = Image.fromarray(rng.integers(0, 255, (60, 80, 3), dtype=np.uint8))
        ground.resize((640, 480)).save(folder / str(index % 2) / f"{index}.jpg", quality=90)


def bare(model: Predictor, bodies: list[bytes]) -> None:
    images = (Image.open(io.BytesIO(body)) for body in bodies)
    model.network(np.stack([each.resize((224, 224), Image.Resampling.BILINEAR) for each in images]))


def medians(rounds: int, *jobs: Callable[[], object]) -> list[float]:
    """Seconds for each job. They take turns, so that a slow spell meets them all."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, own in zip(jobs, times, strict=True):
            time.sleep(0.03)  # until the last job's threads have stopped spinning
            started = time.perf_counter()
            job()
            own.append(time.perf_counter() - started)
    return [statistics.median(own) for own in times]


def time_predict(name: str, model: Predictor, photos: Path) -> None:
    files = sorted(photos.glob("*/*"))

    def plain() -> None:
        for start in range(0, len(files), BATCH):
            bare(model, [file.read_bytes() for file in files[start : start + BATCH]])

    def command() -> None:
        predict(model, gather(model, [photos]), "jsonl", photos.with_name("answers.jsonl"))

    least, ours = medians(3, plain, command)
    print(
        f"predict, {name}: {IMAGES / ours:.1f} images a second; bare {IMAGES / least:.1f}; "
        f"{ours / least:.2f} times the bare time"
    )


def time_serve(name: str, path: str, model: Predictor, body: bytes, requests: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "sweepkit", "serve", path, "--port", str(port)]
    server = psutil.Popen(command, stderr=subprocess.PIPE)

    def client() -> Callable[[], bytes]:
        connection = http.client.HTTPConnection("127.0.0.1", port)

        def ask() -> bytes:
            connection.request("POST", "/predict", body)
            reply = connection.getresponse()
            assert reply.status == 200
            return reply.read()

        return ask

    def many(count: int) -> None:
        ask = client()
        for _ in range(count):
            ask()

    try:
        server.stderr.readline()  # it has loaded the model
        least, ours = medians(60, lambda: bare(model, [body]), client())
        print(
            f"serve, {name}: {ours * 1e3:.1f} ms; bare {least * 1e3:.1f} ms; "
            f"adds {(ours - least) * 1e3:.1f} ms"
        )
        if requests:
            with ThreadPoolExecutor(CLIENTS) as pool:
                list(pool.map(many, [3] * CLIENTS))
                before = server.memory_info().rss
                (seconds,) = medians(
                    1, lambda: list(pool.map(many, [requests // CLIENTS] * CLIENTS))
                )
            print(
                f"  {requests} requests from {CLIENTS} clients: {requests / seconds:.0f} a second; "
                f"memory from {before / 1e6:.0f} to {server.memory_info().rss / 1e6:.0f} MB"
            )
    finally:
        server.kill()
        server.wait()


def main(scratch: Path) -> None:
    os.environ["SWEEPKIT_HOME"] = str(scratch / "home")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    write_photos(photos := scratch / "photos")
    settings = ("model.name=resnet18", "model.pretrained=false", "model.frozen=4", "data.size=224")
    trained = api.train("classify", f"data.source={photos}", "train.epochs=1", *settings).model
    exported = api.export(trained, scratch / "export").path
    for name, path, requests in (("PyTorch", trained, 0), ("ONNX", exported, 1008)):
        model = api.load(path)
        time_predict(name, model, photos)
        time_serve(name, path, model, next(photos.glob("*/*")).read_bytes(), requests)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
