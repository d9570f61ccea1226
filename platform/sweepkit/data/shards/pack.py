"""Write one split: its tars, their DALI indexes, and its list of samples."""

import json
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sweepkit.data.shards.images import Picture, stored_bytes
from sweepkit.sample import Sample

SHARD_BYTES = 256 * 2**20
_BLOCK = tarfile.BLOCKSIZE
_BLANK = tarfile.TarInfo("").tobuf(tarfile.USTAR_FORMAT)  # no owner and no clock
_BLANK_SUM = int(_BLANK[148:154], 8) - sum(_BLANK[124:135])
_JSON = json.JSONEncoder(separators=(",", ":"))

type Item = tuple[Sample, Picture | None]


def as_json(sample: Sample) -> bytes:
    stored: dict[str, Any] = {name: getattr(sample, name) for name in Sample.__slots__}
    stored["objects"] = [
        {"label": item.label, "box": item.box, "points": item.points} for item in sample.objects
    ]
    return _JSON.encode(stored).encode()


def pack(folder: Path, split: str, items: Iterable[Item], content: Any) -> list[str]:
    """The names of the tars. `content` is a running hash, which takes in every sample."""
    shards: list[str] = []
    records = _records(folder, split, items, content)
    record = next(records, None)
    while record:
        shards.append(f"{split}-{len(shards):05d}.tar")
        lines = []
        # Blocks are written directly: TarFile would keep every header, and copy every image.
        with (folder / shards[-1]).open("wb", buffering=2**20) as tar:
            offset = 0
            while record and offset < SHARD_BYTES:
                places = []
                for name, body in record.items():
                    offset += tar.write(_header(name, len(body)))
                    places.append(f"{name.partition('.')[2]} {offset} {len(body)} {name}")
                    offset += tar.write(body) + tar.write(bytes(-len(body) % _BLOCK))
                lines.append(" ".join(places) + "\n")
                record = next(records, None)
            tar.write(bytes(2 * _BLOCK))
        index = f"v1.2 {len(lines)}\n{''.join(lines)}"
        (folder / shards[-1]).with_suffix(".idx").write_bytes(index.encode())
    return shards


def _header(name: str, size: int) -> bytes:
    """A ustar header. `TarInfo.tobuf` takes as long as decoding a small image does."""
    named, sized = name.encode(), b"%011o" % size
    checksum = _BLANK_SUM + sum(named) + sum(sized)
    parts = (named.ljust(100, b"\0"), _BLANK[100:124], sized, _BLANK[135:148], b"%06o" % checksum)
    return b"".join(parts) + _BLANK[154:]


def _records(
    folder: Path, split: str, items: Iterable[Item], content: Any
) -> Iterator[dict[str, bytes]]:
    with (folder / f"{split}.jsonl").open("wb") as listing:
        for index, (sample, picture) in enumerate(items):
            text = as_json(sample)
            listing.write(text + b"\n")
            content.update(f"{split} {picture.digest if picture else ''}".encode() + text)
            key = f"{split}{index:08d}"
            image = {f"{key}.{picture.extension}": stored_bytes(picture)} if picture else {}
            yield image | {f"{key}.json": text}
