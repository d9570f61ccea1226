"""Store what this release writes, for later ones to open: `python -m tests.stored.write v2`.

Run it when a format gets a new version. Never change or remove an earlier folder.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from sweepkit import api
from sweepkit.config.load import load
from sweepkit.models.backbone import Network, build_backbone
from sweepkit.system import storage
from sweepkit.task import find_task
from tests.support import write_photos, write_table
from tests.tasks.vision import blobs, faces, write_scenes

SMALL = ("model.name=cnn", "model.channels=[4,6]", "model.frozen=1", "data.size=24")
BRIEF = ("train.epochs=12", "train.batch_size=2", "train.lr=0.02", "train.precision=fp32")
BACKBONES = ("resnet18", "vgg11", "mobilenetv3_small_050", "convnext_atto", "vit_tiny_patch16_224")
ROW = {"size": 7, "zone": "001", "weight": None}


def weight_names(name):
    """Models with these backbones are too large to keep, so their layout stands in for them."""
    config = load("classify", [f"model.name={name}", "model.pretrained=false"])
    task = find_task("classify")(config, ["a", "b"], {})
    weights = Network(build_backbone(config, task, load=False), task).state_dict()
    return storage.digest({key: value.shape for key, value in weights.items()})


def write_record(folder, scratch):
    """A record of splits that only it can explain, since the data arrived in two parts."""
    os.environ["SWEEPKIT_HOME"] = str(scratch / "record")
    header, *rows = (scratch / "table" / "rows.csv").read_text().splitlines(keepends=True)
    for count in (20, 60):
        (table := folder / "rows.csv").write_text("".join([header, *rows[:count]]))
        shards = api.shard("tabular", f"data.source={table}")
    splits = {name: [s.file for s in split.samples] for name, split in shards.splits.items()}
    (folder / "splits.json").write_text(json.dumps(splits))
    shutil.copytree(storage.home() / "splits", folder / "splits")


def write(folder, scratch):
    photos = write_photos(scratch / "photos", per_class=4)
    boxes = write_scenes(scratch / "boxes", blobs(2, 12, 20), 12, (48, 40))
    points = write_scenes(scratch / "points", faces, 12, (100, 48))
    runs = {
        "classify": (photos, *SMALL),
        "localize": (boxes, *SMALL, "options.width=8"),
        "detect": (boxes, *SMALL, "options.width=8", "options.max_boxes=1", "options.threshold=0"),
        "keypoints": (points, *SMALL, "options.width=8"),
        "rcnn": (boxes, *SMALL, "options.proposals=1", "options.threshold=0"),
        "tabular": (write_table(scratch / "table" / "rows.csv"), "model.channels=[8]"),
    }
    folder.mkdir()
    image, answers = shutil.copy(boxes.with_name("0.png"), folder / "image.png"), {}
    for task, (source, *settings) in runs.items():
        os.chdir(source.parent)  # so that no stored path is this machine's
        model = api.train(task, f"data.source={source.name}", *settings, *BRIEF).model
        shutil.copy(model, folder / f"{task}.safetensors")
        answers[task] = api.load(model).predict(ROW if task == "tabular" else image)
        if task == "classify":
            api.export(model, scratch / "export")
            code = shutil.ignore_patterns("*.py", "portable", "*.md", "*.txt", "__pycache__")
            shutil.copytree(scratch / "export", folder / "export", ignore=code)
            (sweep,) = storage.home().glob("sweeps/*/")
            shutil.copytree(sweep, folder / "sweep")
    shards = api.shard("detect", f"data.source={boxes}", "data.test=0")
    (folder / "shards").mkdir()
    for file in shards.files():
        if file.stem != "sheet":
            shutil.copy(file, folder / "shards")
    write_record(folder, scratch)
    layouts = {name: weight_names(name) for name in BACKBONES}
    (folder / "expected.json").write_text(json.dumps({"answers": answers, "layouts": layouts}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["SWEEPKIT_HOME"] = f"{temporary}/home"
        write(Path(__file__).resolve().with_name(sys.argv[1]), Path(temporary))
