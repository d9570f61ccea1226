"""Label files as text, XML or JSON, within limits, and with errors that name the place."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from sweepkit.errors import InputError

from .entry import MAX_BYTES
from .tree import MAX_DEPTH


def checked(path: Path) -> Path:
    """`path`, if it can be read and is not too large."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, 2)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if size > MAX_BYTES:
        raise InputError(
            f"{path} has {size:,} bytes, and a label file may have {MAX_BYTES:,}. "
            "Divide it into several files."
        )
    return path


def head(path: Path, size: int = 16384) -> str:
    """The start of a file, to recognise its format by. Reading it in full finds its faults."""
    try:
        with path.open(encoding="utf-8-sig", errors="ignore") as file:
            return file.read(size).replace("\0", "")
    except OSError:
        return ""


def read_text(path: Path) -> str:
    try:
        text = checked(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


def lines(path: Path) -> Iterator[tuple[str, str]]:
    """The place and the text of each line that is neither blank nor a # comment."""
    for index, line in enumerate(read_text(path).split("\n"), 1):
        if (line := line.strip()) and not line.startswith("#"):
            yield f"{path}, line {index}", line


def number(value: Any, where: str) -> float:
    """A finite number. Labelling tools write a decimal comma in some languages."""
    try:
        result = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        found = "a number is missing" if value in (None, "") else f"{value!r:.40} is not a number"
        raise InputError(f"{where}: {found}.")
    return result


def declared_size(width: Any, height: Any) -> tuple[float, float] | None:
    """The size that labels state, if they do: tools write 0 or nothing when they do not know."""
    try:
        size = number(width, ""), number(height, "")
    except InputError:
        return None
    return size if min(size) > 0 else None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{where}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{where} is nested too deeply, or has an endless number.") from None


def read_xml(path: Path) -> Element:
    """The root element, without namespaces. Entities are refused, and nothing is fetched."""
    depth = 0
    try:
        with checked(path).open("rb") as file:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                depth += 1 if event == "start" else -1
                element.tag = element.tag.rpartition("}")[2]
                if depth > MAX_DEPTH:
                    raise InputError(f"{path} has elements nested more than {MAX_DEPTH} deep.")
    except DefusedXmlException:
        raise InputError(f"{path} declares XML entities, which are never expanded.") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML: {error}.") from None
    return element
