"""Put an export into a folder that may hold an earlier one, and the user's work on it.

`model.json` has a checksum of each file as it was exported. A file that no longer matches is the
user's: it stays, and if the new export needs another in its place, nothing is written.
"""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sweepkit.data.question import Question
from sweepkit.deploy.models import SEEN, exported_seen, exported_task
from sweepkit.engine.trained import TrainedModel
from sweepkit.errors import InputError
from sweepkit.portable.exported import METADATA, NETWORK, BadExport, read_metadata
from sweepkit.system import storage
from sweepkit.system.console import say

# Release 0.1.0 recorded no checksums. These are of the code that it exported.
FIRST_RELEASE = {
    "README.md": "1fdca8c655ae28d2",
    "lambda_function.py": "e878cbbdabe2db31",
    "predict.py": "b003c5aca0afd670",
    "predictor/__init__.py": "f06020bf27813885",
    "predictor/exported.py": "0063dd2740772a77",
    "predictor/geometry.py": "86ca6249f20f38a9",
    "predictor/images.py": "fa85685dd8f1962d",
    "predictor/outputs.py": "553cddf215eeccfe",
    "predictor/predictor.py": "7cf529f786b6a87b",
    "predictor/proposals.py": "057e46e9cd24afc2",
    "predictor/spec.py": "da933c5f34a4976f",
    "predictor/tables.py": "f68af75f5bdb0272",
    "predictor/web.py": "15055d41a1c07531",
    "requirements.txt": "a1d28fe2cfb58fc0",
}
FIRST_REQUIREMENTS_WITH_OPENCV = "ea57c7003f86d5da"
ELSEWHERE = "Nothing was written. Export into a new folder"


def check(folder: Path, model: TrainedModel) -> dict[str, str]:
    """Refuse a folder that is not for this model. Returns the checksums of the export in it."""
    try:
        metadata = read_metadata(folder)
    except BadExport:
        metadata = {}
    if "sweepkit" not in metadata:
        if folder.is_file() or any(folder.glob("[!.]*")):
            raise InputError(
                f"{folder} holds other files. Give a new folder, or an earlier export."
            )
        return {}
    if why := _unrelated(folder, metadata, model):
        raise InputError(f"{folder} holds another model: {why}. {ELSEWHERE}, or remove that one.")
    checksums = metadata.get("checksums") or _of_first_release(folder, metadata)
    _refuse(folder, [x for x in (METADATA, NETWORK) if _is_edited(folder / x, checksums.get(x))])
    return checksums


def write_metadata(scratch: Path, metadata: dict[str, Any], model: TrainedModel) -> None:
    """After all the other files."""
    metadata = metadata | {"name": _name_of(model)}
    checksums = _checksums(scratch) | {METADATA: _of_metadata(metadata)}
    (scratch / METADATA).write_text(json.dumps(metadata | {"checksums": checksums}, indent=1))


def install(scratch: Path, folder: Path, old: dict[str, str]) -> None:
    """Move the export in `scratch` over the one whose checksums `check` returned."""
    new = read_metadata(scratch)["checksums"]
    edited = [name for name in new if _is_edited(folder / name, old.get(name), new[name])]
    _refuse(folder, [name for name in edited if old.get(name) != new[name]])
    if edited:
        say(f"Kept your changes to {', '.join(edited)}.")
    # Listed from the folder, not from its metadata, which could name any path.
    for file in [*folder.glob("*"), *folder.glob("predictor/*")]:
        name = file.relative_to(folder).as_posix()
        if name in old.keys() - new.keys() and not _is_edited(file, old[name]):
            file.unlink()
    if SEEN in old and not (folder / SEEN).exists():  # removed, to keep the samples secret
        edited.append(SEEN)
    for name in sorted(new.keys() - edited, key=lambda name: name == METADATA):
        (folder / name).parent.mkdir(exist_ok=True)
        (scratch / name).replace(folder / name)


def _unrelated(folder: Path, metadata: dict[str, Any], model: TrainedModel) -> str | None:
    if (task := metadata["config"]["task"]) != model.task.config.task:
        return f"its task is {task}"  # which need not be installed
    if why := Question.of(model.task).differences(Question.of(exported_task(folder))):
        return why
    names = {metadata.get("name"), _name_of(model)}
    if len(names - {None}) > 1:
        theirs, ours = exported_seen(folder / SEEN), model.find_seen()
        if theirs and ours and theirs.trained.isdisjoint(ours.trained):
            return "it has another sweep.name, and was trained on none of the same samples"
    return None


def _name_of(model: TrainedModel) -> str | None:
    """As a key, since an export tells nothing of where it came from."""
    name = model.task.config.sweep.name
    return storage.digest(name) if name else None


def _of_first_release(folder: Path, metadata: dict[str, Any]) -> dict[str, str]:
    """The model's own files count as untouched if they agree with each other and with PyTorch."""
    checksums, stored = dict(FIRST_RELEASE), metadata["spec"]
    if stored["windows"] == "proposals":
        checksums["requirements.txt"] = FIRST_REQUIREMENTS_WITH_OPENCV
    if all(asdict(exported_task(folder).spec()).get(k) == value for k, value in stored.items()):
        checksums[METADATA] = _of_metadata(metadata)
    if (network := folder / NETWORK).is_file():
        with network.open("rb") as file:
            if b"pytorch" in file.read(16):  # its producer; quantisers put their own name there
                checksums[NETWORK] = _checksum(network)
    return checksums


def _is_edited(file: Path, *checksums: str | None) -> bool:
    return file.is_symlink() or (file.exists() and _checksum(file) not in checksums)


def _refuse(folder: Path, names: list[str]) -> None:
    if names:
        raise InputError(
            f"The export would replace your changes to {', '.join(names)} in {folder}. "
            f"{ELSEWHERE}, and make them again there."
        )


def _checksums(folder: Path) -> dict[str, str]:
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    return {file.relative_to(folder).as_posix(): _checksum(file) for file in files}


def _checksum(file: Path) -> str:
    if file.name == METADATA:
        return _of_metadata(read_metadata(file.parent))
    if file.suffix in (".py", ".md", ".txt"):  # Git may have changed their line ends
        return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:16]


def _of_metadata(metadata: dict[str, Any]) -> str:
    stored = json.loads(json.dumps(metadata))  # whose keys are all text
    return storage.digest({key: value for key, value in stored.items() if key != "checksums"})
