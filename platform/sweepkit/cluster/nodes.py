"""The nodes that a sweep can count on, each as its resources."""

from pathlib import Path

import yaml

from sweepkit.system.place import is_local

type Nodes = list[dict[str, float]]
LAUNCHER_FILE = "~/ray_bootstrap_config.yaml"  # `ray up` leaves it on the head


def live() -> Nodes:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def planned() -> Nodes:
    """The workers that the autoscaler may add. It does so only for trials that already wait."""
    path = Path(LAUNCHER_FILE).expanduser()
    if is_local() or not path.exists():
        return []
    cluster = yaml.safe_load(path.read_text())
    most = cluster.get("max_workers", 0)
    workers = [
        kind["resources"]
        for kind in cluster.get("available_node_types", {}).values()
        if kind.get("resources", {}).get("CPU")
        for _ in range(kind.get("max_workers", most))
    ]
    return sorted(workers, key=lambda node: _size([node]), reverse=True)[:most]


def largest(*choices: Nodes) -> Nodes:
    return max(choices, key=_size)


def _size(nodes: Nodes) -> tuple[float, ...]:
    return tuple(sum(node.get(kind, 0) for node in nodes) for kind in ("GPU", "CPU"))
