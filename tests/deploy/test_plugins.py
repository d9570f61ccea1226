"""A logged model carries the code of its plug-ins."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from sweepkit.tracking import store, wheels
from tests.support import KINDS, run, write_table

FILES = {
    "sorting.py": "from sorting_rules import BASE\n\nclass Sort(BASE):\n    pass\n",
    "sorting_rules.py": "from sweepkit_tasks.tabular import Tabular as BASE\n",
    "nets/__init__.py": "from sweepkit.models.mlp import MLP\n\nclass Net(MLP):\n    pass\n",
    "nets/widths.json": "[8]",
    "passwords.py": "",
    "my_tasks-1.dist-info/METADATA": "Name: my-tasks\nVersion: 1\nRequires-Dist: sweepkit\n"
    "Requires-Dist: einops>=0.8\nRequires-Dist: pytest; extra == 'dev'\n",
    "my_tasks-1.dist-info/entry_points.txt": "[sweepkit.tasks]\nsort = sorting:Sort\n"
    "[sweepkit.models]\nnet = nets:Net\n",
}


@pytest.fixture
def project(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text(text)
    return tmp_path / "project"


def test_a_wheel_holds_what_the_plug_ins_import_and_no_more(project, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(project)
    _, wheel, *needs = wheels.write(tmp_path, {"sweepkit.tasks": "sort", "sweepkit.models": "net"})
    names = {name for name in zipfile.ZipFile(tmp_path / wheel).namelist() if "-info" not in name}
    assert names == {"sorting.py", "sorting_rules.py", "nets/__init__.py", "nets/widths.json"}
    assert needs == ["einops>=0.8"]


@pytest.mark.slow
def test_the_logged_model_runs_where_its_plug_ins_are_not_installed(project, tracked_home):
    table = write_table(project / "data" / "rows.csv")
    settings = (f"data.source={table}", "model.name=net", "train.epochs=1", "sweep.name=n")
    run("train", "sort", *settings, cwd=project)
    shutil.rmtree(project)
    code = f"""
import mlflow, pandas
mlflow.set_tracking_uri({store.uri()!r})
rows = pandas.DataFrame([{{"size": 3, "zone": "000", "weight": 0.5}}])
print(mlflow.pyfunc.load_model("models:/n@best").predict(rows)["label"][0])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tracked_home
    )
    assert done.stdout.strip() in KINDS, done.stderr
