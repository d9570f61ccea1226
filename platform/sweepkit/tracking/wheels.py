"""The code that trained a model, as wheels: a new environment gets it and no other release."""

import ast
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata, util
from pathlib import Path

LARGEST_DATA = 1_000_000  # bytes of a file in a plug-in's package that is not code


def write(folder: Path, plugins: Mapping[str, str]) -> list[str]:
    """Returns the lines of a requirements file in `folder`.

    `plugins` has the name that the model uses of each group of entry points.
    """
    own = metadata.distribution("sweepkit")
    code = [
        pair
        for package in ("sweepkit", "sweepkit_tasks")
        for pair in _files(package)
        if pair[1].suffix == ".py"
    ]
    lines = [_write_wheel(folder, own, own.entry_points, dict(code))]
    used: dict[str, list[metadata.EntryPoint]] = {}
    for group, name in plugins.items():
        for entry in list(metadata.entry_points(group=group, name=name))[:1]:
            if entry.dist and entry.dist.name != own.name:
                used.setdefault(entry.dist.name, []).append(entry)
    for name, entries in used.items():
        plugin = metadata.distribution(name)
        files = _imported(plugin, [entry.module.partition(".")[0] for entry in entries])
        lines.append(_write_wheel(folder, plugin, entries, files))
        lines += [each for each in plugin.requires or () if _is_needed(each)]
    return lines


def _is_needed(requirement: str) -> bool:
    return not re.match(r"sweepkit(?![\w.-])|.*\bextra\s*==", requirement, re.IGNORECASE)


def _places(module: str) -> list[Path]:
    """A top-level module's file, or a package's folders."""
    if not (spec := util.find_spec(module)):
        return []
    file = [spec.origin] if spec.origin and spec.has_location else []
    return list(map(Path, spec.submodule_search_locations or file))


def _files(module: str) -> Iterator[tuple[str, Path]]:
    """By their names in a wheel."""
    for place in _places(module):
        for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
            parts = file.relative_to(place.parent).parts
            if file.is_file() and not any(p.startswith(".") or p == "__pycache__" for p in parts):
                yield "/".join(parts), file


def _imported(plugin: metadata.Distribution, modules: list[str]) -> dict[str, Path]:
    """The files of these modules, and of those that they import from the same project."""
    roots = {place.parent for module in modules for place in _places(module)}
    # An editable install lists none of its code. Then the project is what lies beside the module.
    listed = {path.parts[0].removesuffix(".py") for path in plugin.files or ()}
    editable, files = not listed.issuperset(modules), {}

    def is_own(module: str) -> bool:
        if not editable:
            return module in listed
        return module != "__main__" and any(place.parent in roots for place in _places(module))

    for module in modules:  # the list grows
        for name, file in _files(module):
            if file.suffix in (".py", ".so", ".pyd") or file.stat().st_size <= LARGEST_DATA:
                files[name] = file
            if file.suffix == ".py":
                modules += filter(is_own, sorted(_imports(file).difference(modules)))
    return files


def _imports(file: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except SyntaxError:  # then nothing imports it either
        return set()
    names = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    names += [n.module or "" for n in nodes if isinstance(n, ast.ImportFrom) and not n.level]
    return {name.partition(".")[0] for name in names}


def _write_wheel(
    folder: Path,
    source: metadata.Distribution,
    entries: Iterable[metadata.EntryPoint],
    files: Mapping[str, Path],
) -> str:
    stem = f"{re.sub(r'[-_.]+', '_', source.name).lower()}-{source.version}"
    groups: dict[str, str] = {}
    for entry in entries:
        groups[entry.group] = groups.get(entry.group, "") + f"{entry.name} = {entry.value}\n"
    info = {
        "METADATA": f"Metadata-Version: 2.1\nName: {source.name}\nVersion: {source.version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "".join(f"[{group}]\n{lines}\n" for group, lines in groups.items()),
    }
    names = [*files, *(f"{stem}.dist-info/{name}" for name in [*info, "RECORD"])]
    info["RECORD"] = "".join(f"{name},,\n" for name in names)
    path = f"wheels/{stem}-py3-none-any.whl"
    (folder / "wheels").mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / path, "w") as wheel:
        for name, file in files.items():
            wheel.writestr(name, file.read_bytes())
        for name, text in info.items():
            wheel.writestr(f"{stem}.dist-info/{name}", text)
    return path
