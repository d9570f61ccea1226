"""The files that cannot be launched here, checked as far as they can be."""

import json
import re
from importlib.metadata import version

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.cluster.machines import ROOT, SECRETS, compose


@pytest.mark.parametrize("name", ["aws", "machines"])
def test_launcher_files_fit_rays_schema_and_keep_the_cluster_closed(name):
    launcher = prepare_config(yaml.safe_load((ROOT / f"infra/{name}.yaml").read_text()))
    validate_config(launcher)
    assert launcher["auth_mode"] == "token"
    assert not re.search(r"0\.0\.0\.0|ray-wheels", json.dumps(launcher))
    for source in launcher["file_mounts"].values():
        assert (ROOT / source).exists() or (ROOT / f"{source}.example").exists()


def test_the_ray_job_names_the_releases_in_use():
    *_, job = yaml.safe_load_all((ROOT / "infra/rayjob.yaml").read_text())
    spec = job["spec"]["rayClusterSpec"]
    assert (spec["rayVersion"], spec["authOptions"]) == (version("ray"), {"mode": "token"})
    (head,) = spec["headGroupSpec"]["template"]["spec"]["containers"]
    assert head["image"].endswith(f":{version('sweepkit')}")


def test_compose_has_no_default_password_and_publishes_on_loopback():
    values = dict.fromkeys(SECRETS, "given")
    for name in SECRETS:
        assert name in compose(values | {name: ""}, code=1)[1]
    services = json.loads(compose(values)[0])["services"].values()
    assert {port["host_ip"] for each in services for port in each.get("ports", ())} == {"127.0.0.1"}
