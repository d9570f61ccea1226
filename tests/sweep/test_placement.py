from functools import partial

import ray

from sweepkit import api
from tests.support import TINY
from tests.sweep.faulty import assert_ran_for


def test_trials_share_a_gpu_and_keep_to_their_minutes(photos, tracked_home, monkeypatch, capsys):
    """The GPU is a logical one: Ray places trials on it, and they train on the CPU."""
    monkeypatch.setattr(ray, "init", partial(ray.init, num_cpus=4, num_gpus=1))
    settings = ("train.epochs=1000000", "train.device=cpu", "sweep.scheduler=none")
    limits = ("sweep.space={train.lr: [0.01, 0.02, 0.03]}", "sweep.gpus=0.5", "sweep.minutes=0.4")
    api.sweep("classify", f"data.source={photos}", *TINY, *settings, *limits)
    assert "2 at a time, each on 2 CPU and 0.5 GPU" in capsys.readouterr().err
    assert_ran_for(0.4, tracked_home)
