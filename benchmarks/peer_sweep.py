"""A peer's whole sweep on Ray Tune and MLflow: `python -m benchmarks.peer_sweep STYLE PLAN`.

stock   a process per trial, a DataLoader that decodes every epoch, fp32, a call per metric, and
        the whole model and optimiser in a checkpoint every epoch
expert  actor reuse, images decoded and proposals found once, bf16, channels-last, a fused
        optimiser, one call to log a trial, and only trainable weights saved, when they are better

PLAN is a pickled config, the folder of its split, and whether higher is better.
"""

import json
import os
import pickle
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from sweepkit.cluster.session import ray_session
from sweepkit.config.schema import Config
from sweepkit.system import process, storage


def trial(
    point: dict[str, Any], base: Config, shards: Path, expert: bool, sign: int, place: list[str]
) -> None:
    import torch
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param
    from ray import tune

    from benchmarks.peer_trial import PeerTrial

    process.own()  # for the same quick imports as sweepkit has
    if not expert:  # nothing is kept from one trial to the next, proposals included
        os.environ["SWEEPKIT_HOME"] = str(Path.cwd() / "own")
    config, client = base.with_values(point), MlflowClient(place[0])
    run = client.create_run(place[1]).info.run_id
    client.log_batch(run, params=[Param(key, str(value)) for key, value in point.items()])
    peer, best, points = PeerTrial(config, shards, expert), -float("inf"), []
    for epoch in range(config.train.epochs):
        metrics = peer.epoch(epoch)
        improved, best = sign * metrics["score"] > best, max(best, sign * metrics["score"])
        if expert:
            points += [Metric(k, v, int(time.time() * 1000), epoch) for k, v in metrics.items()]
            if improved:
                torch.save(peer.trainable(), "best.pt")
            tune.report({"best": best})
            continue
        for name, value in metrics.items():
            client.log_metric(run, name, value, step=epoch)
        with tempfile.TemporaryDirectory() as folder:
            state = peer.network.state_dict(), peer.optimizer.state_dict()
            torch.save(state, Path(folder) / "checkpoint.pt")
            tune.report({"best": best}, checkpoint=tune.Checkpoint.from_directory(folder))
    client.log_batch(run, points)
    client.set_terminated(run)


def main(style: str, plan: str) -> None:
    process.own()
    config, shards, maximize = pickle.loads(Path(plan).read_bytes())
    home, sign = storage.folder(), 1 if maximize else -1
    # sweepkit's way of starting Ray, since the usual one calls outside addresses. It is quicker.
    with ray_session(home / "ray.log"):
        from mlflow import MlflowClient
        from ray import tune

        uri = f"sqlite:///{home}/mlflow.db"
        place = [uri, MlflowClient(uri).create_experiment(style, (home / "artifacts").as_uri())]
        fixed = {"base": config, "shards": shards, "sign": sign, "place": place}
        results = tune.Tuner(
            tune.with_parameters(trial, expert=style == "expert", **fixed),
            param_space={key: tune.grid_search(axis) for key, axis in config.sweep.space.items()},
            tune_config=tune.TuneConfig(reuse_actors=style == "expert"),
            run_config=tune.RunConfig(storage_path=str(home / "results"), verbose=0),
        ).fit()
    if results.errors:
        raise results.errors[0]
    print(json.dumps({"val": sign * max(result.metrics["best"] for result in results)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
