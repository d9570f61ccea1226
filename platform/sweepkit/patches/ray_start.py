"""Start a private Ray with only the processes that trials need, on loopback alone.

It also protects privacy. The API server, which asks cloud metadata addresses where it runs, never
starts. And what Ray reads once per process, its token among it, holds for this Ray alone, whatever
the caller did with Ray before or does after.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

# The two monitors serve autoscaling and log streaming, which a private Ray has no use for.
NOT_STARTED = ("start_api_server", "start_monitor", "start_log_monitor")


@contextmanager
def lean(worker_script: Path | None, meanwhile: Callable[[], None]) -> Iterator[None]:
    """For a block that calls `ray.init`. `meanwhile` runs while the node comes up."""
    from ray._private import ray_constants
    from ray._private.node import Node

    start_node = Node.start_ray_processes

    def start_and_wait(node: Any) -> None:
        """Ray would ask whether the node is up only once a second, and do nothing meanwhile."""
        if worker_script:
            node._ray_params.setup_worker_path = str(worker_script)
        start_node(node)
        meanwhile()
        for _ in range(300):
            if node.get_gcs_client().get_all_node_info():
                break
            time.sleep(0.01)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(Node, "start_ray_processes", start_and_wait))
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # Where ray[default] is installed, the node's agent would collect and serve metrics.
        stack.enter_context(mock.patch("ray._private.utils.get_dashboard_dependency_error"))
        for method in NOT_STARTED:
            stack.enter_context(mock.patch.object(Node, method))
        yield


@contextmanager
def own_settings() -> Iterator[None]:
    """For a block that runs from before `ray.init` to after `ray.shutdown`."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    AuthenticationTokenLoader.instance().reset_cache()
    try:
        # Under `uv run`, Ray would pack the current folder, data and all, for the workers.
        with mock.patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
            yield
    finally:
        AuthenticationTokenLoader.instance().reset_cache()
