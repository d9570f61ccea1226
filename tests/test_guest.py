"""After a call of the API, the caller's process is as it was, and nobody outside was called."""

import json
import subprocess
import sys

import pytest

from tests.support import TINY
from tests.sweep.watched import recording_proxy

PRELUDE = """
import ctypes, gc, json, logging, os, random, signal, sys, warnings
from pathlib import Path
import numpy, sweepkit.errors
from sweepkit import api

class Mallinfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c mapped e f g h i j".split()]

def maps_large_blocks():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Mallinfo
    before = mallinfo().mapped
    block = bytes(2**31)  # never touched, so it takes no memory
    return mallinfo().mapped > before

def state(loggers):
    torch = sys.modules.get("torch")
    return {
        "environment": dict(os.environ),
        "collector": (gc.isenabled(), gc.get_freeze_count()),
        "allocator": sys.platform != "linux" or maps_large_blocks(),
        "warnings": list(warnings.filters),
        "loggers": {
            each.name: (each.level, each.disabled, each.propagate, list(each.handlers))
            for each in loggers
            if each.name != "torch.__trace"  # its handler removes itself when first used
        },
        "signals": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        "streams": (sys.stdout, sys.stderr, os.getcwd()),
        "python's random": random.getstate(),
        "numpy's random": repr(numpy.random.get_state()),
        "torch": torch and (torch.get_rng_state().tolist(), torch.get_num_threads()),
    }

def call(name, *arguments):
    known = logging.root.manager.loggerDict.values()
    loggers = [logging.root, *(each for each in known if isinstance(each, logging.Logger))]
    before = state(loggers)
    result = getattr(api, name)(*arguments)
    after = state(loggers)
    if not before["torch"]:
        after["torch"] = None
    for part, value in before.items():
        if isinstance(value, dict):
            odd = [key for key in {*value, *after[part]} if value.get(key) != after[part].get(key)]
            changed.extend(f"{name}: {part} {key}" for key in odd)
        elif value != after[part]:
            changed.append(f"{name}: {part}")
    return result

changed, (photos, *settings) = [], sys.argv[1:]
job = ("classify", f"data.source={photos}", *settings)
"""

EVERY_CALL = """
call("shard", *job)
call("dry_run", *job)
import alembic, mlflow, onnxscript, optuna, ray, torch
assert torch.initial_seed() > 2**32, "PyTorch, imported by a call, kept that call's seed"
torch.manual_seed(5)
model = call("train", *job).model
call("sweep", *job, "sweep.trials=2")
assert not ray.is_initialized()
call("load", call("export", "models:/classify-photos@best", "exported").path)
call("evaluate", model, photos)
try:
    call("train", *job, "train.lr=1e30")
except sweepkit.errors.SweepkitError as error:
    failure = str(error)
assert "NaN" in failure
assert torch.initial_seed() == 5 and "AWS_EC2_METADATA_DISABLED" not in os.environ
print(json.dumps(changed))
"""

OWN_RAY = """
# As a careful caller would, so that its Ray calls nobody either.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
(Path.home() / "ray_bootstrap_config.yaml").write_text("{}")
call("sweep", *job, "sweep.trials=1", "sweep.name=before")
import ray

ray.init(num_cpus=2, include_dashboard=False)
kept = ray.put("mine")
os.environ["SWEEPKIT_HOME"] = str(Path("later").resolve())
result = call("sweep", *job, "sweep.trials=2")
assert result.trials == 2 and ray.get(kept) == "mine"
assert ray.get(ray.remote(num_cpus=2)(lambda: "free").remote(), timeout=60) == "free"
assert "Started a local Ray" not in next(Path("later").glob("sweeps/*/ray.log")).read_text()
assert len(list(Path("later").glob("cache/*/rows"))) >= 2
ray.shutdown()
print(json.dumps(changed))
"""


@pytest.mark.parametrize(
    "program",
    [EVERY_CALL, pytest.param(OWN_RAY, marks=pytest.mark.slow)],
    ids=["every call", "its own Ray"],
)
def test_the_process_is_as_it_was(photos, tracked_home, tmp_path, program):
    with recording_proxy() as (environment, requests):
        done = subprocess.run(
            [sys.executable, "-c", PRELUDE + program, photos, *TINY],
            env=environment | {"HOME": str(tmp_path)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == []
    assert requests == []
