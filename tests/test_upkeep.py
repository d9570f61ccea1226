import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from sweepkit import api
from sweepkit.cli import disk
from sweepkit.errors import SweepkitError
from sweepkit.system.home import REBUILDABLE, alone, made
from tests.support import TINY, run, run_json


def test_doctor_tries_each_part_and_names_the_one_that_fails(tracked_home, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SWEEPKIT_STORAGE", str(tmp_path / "file" / "below"))
    checks = json.loads(run("doctor", "--json", code=1).stdout)["checks"]
    assert [check["name"] for check in checks if check["status"] == "failed"] == ["storage"]
    assert {"train cpu", "home", "tracking"} <= {c["name"] for c in checks if c["status"] == "ok"}


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_clearing_removes_what_sweepkit_made_and_nothing_else(photos, tracked_home, tmp_path):
    (tmp_path / "other-disk").mkdir()
    (tracked_home / "cache").symlink_to(tmp_path / "other-disk")
    settings = ("classify", f"data.source={photos}", *TINY)
    api.dry_run(*settings)
    first, shards = api.train(*settings), api.shard(*settings).path
    shutil.copytree(Path(__file__).parent / "stored/v1/shards", shards.with_name("1" * 20))
    own = {f"{part}/{name}" for part in REBUILDABLE for name in ("notes.txt", "app/rows")}
    own |= {"demo/digits/3/0001.png", "dry-run/my-batch.png", f"work/{'a' * 32}/main.tex"}
    own.add(f"shards/{shards.name}/notes.txt")
    for name in own:
        (tracked_home / name).parent.mkdir(parents=True, exist_ok=True)
        (tracked_home / name).write_text("mine")

    before = {part["name"]: part["size"] for part in run_json("disk")["parts"]}
    cleared = run_json("disk", "--clear")
    assert cleared["freed"] == before["shards"] + before["cache"] + before["dry-run"]
    after = {part["name"]: part["size"] for part in cleared["parts"]}
    assert after == before | dict.fromkeys(REBUILDABLE, 0)
    left = {f"{part}/{name}" for part in REBUILDABLE for name in files_in(tracked_home / part)}
    assert {name for name in left if (tracked_home / name).stat().st_size} == own
    assert not shards.with_name("1" * 20).exists()
    assert Path(first.model).exists() and api.train(*settings).scores == first.scores


@pytest.mark.parametrize(
    "step",
    ["search.dry_run.dry_run", "deploy.evaluate.evaluate", "deploy.export.export"],
)
def test_clearing_refuses_while_a_command_is_under_way(step, photos, tmp_path, monkeypatch):
    model = Path(__file__).parent / "stored/v1/classify.safetensors"
    calls = {
        "dry_run": lambda: api.dry_run("classify", f"data.source={photos}", *TINY),
        "evaluate": lambda: api.evaluate(model, photos),
        "export": lambda: api.export(model, tmp_path / "export"),
    }
    monkeypatch.setattr(f"sweepkit.{step}", lambda *_: disk.clear())
    with pytest.raises(SweepkitError, match="A run is using"):
        calls[step.rpartition(".")[2]]()
    assert disk.clear() == 0


def test_a_command_waits_for_a_clearing_that_is_under_way(photos):
    with ThreadPoolExecutor(1) as pool:
        with alone():
            packing = pool.submit(api.shard, "classify", f"data.source={photos}")
            assert wait([packing], timeout=0.5).not_done and not made("shards")
        assert packing.result().counts["train"]


@pytest.mark.slow
def test_the_feature_cache_evicts_none_of_the_users_folders(photos, tracked_home):
    (own := tracked_home / "cache" / "app" / "rows").parent.mkdir(parents=True)
    own.write_bytes(bytes(2_000_000))
    os.utime(own, (0, 0))
    api.train("classify", f"data.source={photos}", *TINY, "cache.gigabytes=0.002")
    assert own.exists() and made("cache")
