"""`sweepkit export`: a folder that predicts with onnxruntime, NumPy and Pillow alone."""

import json
import logging
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sweepkit import __version__, portable
from sweepkit.config.values import PATH_KEYS
from sweepkit.data.shards.build import ensure_shards
from sweepkit.data.shards.reader import ShardSet
from sweepkit.deploy import export_folder
from sweepkit.deploy.evaluate import items_of
from sweepkit.deploy.inputs import gather
from sweepkit.deploy.models import SEEN, with_torch
from sweepkit.engine.trained import Decoded, TrainedModel
from sweepkit.errors import InputError, SweepkitError
from sweepkit.models.backbone import blank_input
from sweepkit.models.embedding import Embedder
from sweepkit.portable import exported
from sweepkit.portable.geometry import COORDINATES
from sweepkit.portable.outputs import WEAKEST_BOX
from sweepkit.portable.predictor import Predictor
from sweepkit.portable.spec import Arrays
from sweepkit.system import process
from sweepkit.system.startup import preload
from sweepkit.task import Task

TEMPLATE = Path(__file__).with_name("template")
REQUIREMENTS = ("onnxruntime>=1.20", "numpy>=2.0", "pillow>=11.0")
OPENCV = "opencv-contrib-python-headless>=4.10"
OPSET = 18
TOLERANCE = 2e-3  # in scores, and in coordinates as shares of the input's longer side
SAMPLES = 8
STRONGEST = 5  # boxes per window that are compared; among weak ones, rounding decides the order


@dataclass(frozen=True)
class Export:
    path: str
    megabytes: float
    samples: int  # that it was checked on
    difference: float  # the largest between its outputs and the trained model's


def export(model: TrainedModel, folder: Path, samples: Sequence[Path] = ()) -> Export:
    """Nothing reaches `folder` unless the check passes. Other files in it stay as they are."""
    earlier = export_folder.check(folder, model)
    trained = with_torch(model, gpu=False)
    items = _samples(model, trained, samples)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name:
        scratch = Path(name)
        _write(model, scratch)
        size = sum(file.stat().st_size for file in scratch.rglob("*"))
        difference = _compare(trained, exported.load(scratch), items)
        if not difference <= TOLERANCE:
            raise SweepkitError(
                f"The export's outputs differ from the trained model's by {difference:.2g}, "
                f"and may by {TOLERANCE}. Nothing was written."
            )
        export_folder.install(scratch, folder, earlier)
    return Export(str(folder.resolve()), size / 1e6, len(items), difference)


def _samples(model: TrainedModel, trained: Predictor, paths: Sequence[Path]) -> list[Any]:
    spec = trained.spec
    wanted = 2 if spec.windows == "proposals" else 256 if spec.columns else SAMPLES

    def spread(count: int) -> list[int]:
        return np.linspace(0, count - 1, min(count, wanted), dtype=int).tolist()

    if paths:
        inputs = gather(trained, paths)
        if bad := next((each for each in inputs if each.error), None):
            raise InputError(f"--samples {bad.name}: {bad.error}")
        return [inputs[index].item for index in spread(len(inputs))]
    split = (model.open_shards() or _packed_again(model.task)).splits["val"]
    return list(items_of(spec, split, spread(len(split.samples))))


def _packed_again(task: Task) -> ShardSet:
    try:
        return ensure_shards(task.config.data, task.labels, embed=Embedder(task.config.model))
    except (InputError, OSError):
        raise InputError(
            "An export is checked on real samples, and the data that this model was trained on "
            "is not on this machine. Add --samples PATH, with a few images or a table."
        ) from None


def _write(model: TrainedModel, folder: Path) -> None:
    task, spec = model.task, model.task.spec()
    _write_network(model, folder / exported.NETWORK)
    private = (*PATH_KEYS, "sweep.")
    metadata = {
        "version": exported.VERSION,
        "sweepkit": __version__,
        "spec": asdict(spec),
        "classes": task.classes,
        "fitted": task.fitted,
        "config": {k: v for k, v in task.config.shown().items() if not k.startswith(private)},
    }
    if seen := model.find_seen():
        (folder / SEEN).write_text(json.dumps(seen.to_json()))
    requirements = [*REQUIREMENTS, *[OPENCV] * (spec.windows == "proposals")]
    (folder / "requirements.txt").write_text("\n".join(requirements) + "\n")
    code = {TEMPLATE: folder, Path(portable.__file__).parent: folder / "predictor"}
    for source, target in code.items():  # not by copytree, which would copy permissions too
        target.mkdir(exist_ok=True)
        for file in filter(Path.is_file, source.iterdir()):
            shutil.copyfile(file, target / file.name)
    export_folder.write_metadata(folder, metadata, model)


def _write_network(model: TrainedModel, path: Path) -> None:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    decoded, example = Decoded(model).eval(), blank_input(model.task.spec(), 2)
    preload("torch.onnx", "onnxscript")
    process.silence(logging.ERROR, "torch.onnx", "onnxscript", "onnx_ir")
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            program = torch.onnx.export(
                decoded,
                (example,),
                input_names=["inputs"],
                output_names=list(decoded(example)),
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                opset_version=OPSET,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = " ".join(str(error.__cause__ or error).split())[:500]
            raise SweepkitError(
                f"PyTorch cannot convert this model to ONNX, so nothing was written. `predict` "
                f"and `serve` still take it as it is. The cause: {cause}"
            ) from error
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # its notes hold this machine's paths
    program.save(path, external_data=False)


def _compare(trained: Predictor, export: Predictor, items: Sequence[Any]) -> float:
    """The largest difference between the two networks, on the inputs that the export makes."""
    differences, side = [], max(trained.spec.size, default=1)

    def both(inputs: np.ndarray) -> Arrays:
        ours, theirs = trained.network(inputs), export.network(inputs)
        differences.append(_difference(*(_scaled(each, side) for each in (ours, theirs))))
        return theirs

    spec = replace(export.spec, proposals=min(export.spec.proposals, 32))
    paired = Predictor(spec, both)
    # Alone and together, since the batch size may have been fixed by mistake.
    for result in (*paired.predictions(items[:1]), *paired.predictions(items)):
        if isinstance(result, str):
            raise InputError(f"A sample cannot be used to check the export: {result}")
    return float(np.max(differences))


def _scaled(outputs: Arrays, side: int) -> Arrays:
    return {name: values / (side if name in COORDINATES else 1) for name, values in outputs.items()}


def _difference(ours: Arrays, theirs: Arrays) -> float:
    if {k: v.shape for k, v in ours.items()} != {k: v.shape for k, v in theirs.items()}:
        return np.inf
    if "boxes" not in ours:
        return np.max([np.abs(ours[name] - theirs[name]).max() for name in ours])
    # Boxes of nearly equal scores may swap places, so each is held against its nearest.
    first, second = (
        np.dstack([each["scores"], each["labels"], each["boxes"]]) for each in (ours, theirs)
    )
    gaps = np.abs(first[:, :STRONGEST, None] - second[:, None]).max(axis=3).min(axis=2)
    # A box that ties with the last to make the list may be missing from the other list.
    count, scores = first.shape[1], first[..., 0]
    floor = scores[:, -1:] + TOLERANCE if count > STRONGEST else 0
    sure = scores[:, :STRONGEST] >= np.maximum(floor, WEAKEST_BOX)
    return np.max([(gaps * sure).max(), np.abs(scores - second[..., 0])[:, :STRONGEST].max()])
