"""Try each part that a sweep relies on, for real, on this machine."""

import io
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from sweepkit.cluster.shared import SharedStorage, location
from sweepkit.config.schema import TrainConfig
from sweepkit.data.loading.inputs import has_dali
from sweepkit.engine.optimizer import Optimizer
from sweepkit.errors import SweepkitError
from sweepkit.portable.images import crop_windows, open_image
from sweepkit.system import storage
from sweepkit.system.device import Device
from sweepkit.system.privacy import redact
from sweepkit.tracking import store

LEVELS = 2.0  # of 255: the mean difference between the decoders that rounding explains


@dataclass(frozen=True)
class Finding:
    name: str
    status: str  # ok, absent or failed
    detail: str


def examine() -> Iterator[Finding]:
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    for device in (torch.device("cpu"), *gpus):
        if has_dali():
            yield _try(f"DALI {device}", partial(_decode, device))
        yield _try(f"train {device}", partial(_train, device))
    if not has_dali():
        yield Finding("DALI", "absent", "Pillow decodes in its place")
    if not gpus and shutil.which("nvidia-smi") and "CUDA_VISIBLE_DEVICES" not in os.environ:
        needs = f"this PyTorch needs CUDA {torch.version.cuda}" if torch.version.cuda else None
        yield Finding(
            "GPU", "absent", f"a driver is installed, but {needs or 'PyTorch lacks CUDA'}"
        )
    elif not gpus:
        yield Finding("GPU", "absent", "trials run on the CPU")
    yield _try("home", _home)
    if os.environ.get("SWEEPKIT_STORAGE"):
        yield _try("storage", _shared)
    else:
        yield Finding("storage", "absent", "several nodes need SWEEPKIT_STORAGE")
    yield _try("tracking", _tracking)


def _try(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, "ok", redact(check()))
    except Exception as error:  # the other checks are still worth making
        return Finding(name, "failed", redact(" ".join(str(error).split()))[:500] or repr(error))


def _decode(device: torch.device) -> str:
    from sweepkit.data.loading import dali

    noise = np.random.default_rng(0).integers(0, 255, (6, 8, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((320, 240)).save(jpeg := io.BytesIO(), "JPEG")
    window, size = np.array([[0, 0, 320, 240]]), [96, 64]
    theirs = dali.decode([jpeg.getvalue()], window, size, device).cpu().numpy()
    gap = np.abs(theirs.astype(float) - crop_windows(open_image(jpeg), window, size)).mean()
    detail = f"{gap:.2f} levels of 255 from Pillow, on average"
    if not gap < LEVELS:
        raise SweepkitError(detail)
    return detail


def _train(place: torch.device) -> str:
    train = TrainConfig(device=place.type)
    device = Device(place, Device.for_training(train).precision)
    torch.manual_seed(0)
    network = torch.nn.Module()
    network.stages, network.head = torch.nn.Conv2d(3, 8, 3), torch.nn.Conv2d(8, 1, 3)
    optimizer = Optimizer(device.place(network), train, device)
    images, losses = torch.rand(4, 3, 16, 16, device=place), []
    for _ in range(10):
        with device.autocast():
            loss = (network.head(network.stages(images)).float() - 1).square().mean()
        optimizer.update(loss, loss.new_tensor(train.lr))
        losses.append(loss.item())
    detail = f"{device}: the loss went from {losses[0]:.3f} to {losses[-1]:.3f}"
    if not (math.isfinite(losses[0]) and losses[-1] < losses[0]):
        raise SweepkitError(detail)
    return detail


def _home() -> str:
    with tempfile.TemporaryDirectory(dir=storage.folder()) as scratch:
        storage.write_json(Path(scratch) / "probe.json", "sweepkit")
    return f"{storage.home()}, {shutil.disk_usage(storage.home()).free / 1e9:.0f} GB free"


def _shared() -> str:
    shared = SharedStorage(location())
    with shared.marked() as mark:
        shared.answer(mark)
    return shared.where


def _tracking() -> str:
    client = store.connect()
    store.ping(client)
    run = client.create_run(store.experiment_id(client, "sweepkit-doctor")).info.run_id
    try:
        client.log_metric(run, "probe", 1)
        client.log_text(run, "sweepkit", "probe.txt")
    finally:
        client.set_terminated(run)
        client.delete_run(run)
    return store.uri()
