"""Refuse a cluster that cannot run a sweep, before any data is packed or any trial starts."""

import os
import socket
from urllib.parse import urlsplit

from sweepkit import __version__
from sweepkit.cluster import nodes
from sweepkit.cluster.resources import resources_for
from sweepkit.cluster.session import ray_session
from sweepkit.cluster.shared import SharedStorage, location
from sweepkit.config.schema import SweepConfig
from sweepkit.errors import InputError, StorageError
from sweepkit.system import storage
from sweepkit.system.privacy import redact

PATIENCE = 120  # seconds for a busy node to start a process and answer
SHARE_IT = (
    "Set SWEEPKIT_STORAGE to a folder that every node mounts, "
    "or to s3://BUCKET/PREFIX with credentials on every node."
)


def check(sweep: SweepConfig, device: str) -> None:
    _reach(os.environ["RAY_ADDRESS"])
    shared = SharedStorage(location())
    try:
        with shared.marked() as mark, ray_session(storage.folder() / "ray.log"):
            resources_for(sweep, device, nodes.largest(nodes.planned(), nodes.live()), 1)
            if nodes.planned() and not os.environ.get("SWEEPKIT_STORAGE"):
                raise StorageError("The nodes that this cluster adds cannot read this disk.")
            _ask_nodes(shared, mark)
    except StorageError as error:
        raise InputError(f"{error}\n{SHARE_IT}") from None
    except ConnectionError as error:
        raise InputError(redact(f"Could not join the cluster at RAY_ADDRESS: {error}")) from None


def _reach(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if address == "auto":
        return
    advice = "On a node of the cluster, set it to auto or HOST:PORT; from outside, submit a job."
    if "://" in address:
        raise InputError(redact(f"RAY_ADDRESS={address} is for clients. {advice}"))
    try:
        parts = urlsplit(f"//{address}")
        socket.create_connection((parts.hostname, parts.port or 0), timeout=5).close()
    except (OSError, ValueError) as error:
        raise InputError(f"RAY_ADDRESS={address} does not answer: {error}. {advice}") from None


def _answer(shared: SharedStorage, mark: str) -> tuple[str, str | None]:
    """Runs on a node: its release, and its trouble with the storage."""
    from sweepkit import __version__

    try:
        shared.answer(mark)
    except StorageError as error:
        return __version__, str(error)
    return __version__, None


def _ask_nodes(shared: SharedStorage, mark: str) -> None:
    import ray
    from ray import exceptions
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ask = ray.remote(num_cpus=0, max_retries=0)(_answer)
    asked = [
        (
            node["NodeManagerAddress"],
            ask.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(shared, mark),
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    ]
    install = f"Install sweepkit {__version__} in the environment that runs Ray there."
    ray.wait([answer for _, answer in asked], num_returns=len(asked), timeout=PATIENCE)
    for address, answer in asked:
        try:
            release, trouble = ray.get(answer, timeout=0)
        except exceptions.RayTaskError as error:
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"Node {address} cannot run sweepkit: {cause}\n{install}") from None
        except exceptions.RayError:
            continue  # the node is on its way out, and the others can do without it
        if release != __version__:
            raise InputError(f"Node {address} has sweepkit {release}. {install}")
        if trouble:
            raise StorageError(f"On node {address}: {trouble}")
