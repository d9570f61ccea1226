import json
from pathlib import Path

from filelock import FileLock

from sweepkit import api
from tests.support import TINY, run, run_json


def test_doctor_tries_each_part_and_names_the_one_that_fails(tracked_home, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SWEEPKIT_STORAGE", str(tmp_path / "file" / "below"))
    checks = json.loads(run("doctor", "--json", code=1).stdout)["checks"]
    assert [check["name"] for check in checks if check["status"] == "failed"] == ["storage"]
    assert {"train cpu", "home", "tracking"} <= {c["name"] for c in checks if c["status"] == "ok"}


def test_clearing_keeps_results_and_waits_for_runs(photos, tracked_home):
    settings = ("classify", f"data.source={photos}", *TINY)
    first = api.train(*settings)
    before = {part["name"]: part["size"] for part in run_json("disk")["parts"]}
    assert before["shards"] and before["cache"]
    with FileLock(tracked_home / "sweeps" / "another.lock"):
        assert "A run is using" in run("disk", "--clear", code=1).stderr
    cleared = run_json("disk", "--clear")
    assert cleared["freed"] == before["shards"] + before["cache"]
    assert {p["name"]: p["size"] for p in cleared["parts"]} == before | {"shards": 0, "cache": 0}
    assert Path(first.model).exists() and api.train(*settings).scores == first.scores
