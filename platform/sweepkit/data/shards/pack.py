"""Write samples: their tars, DALI's index of each, and a list of them."""

import json
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sweepkit.data.shards.images import THUMBNAIL, Picture, stored_bytes
from sweepkit.data.shards.reader import Shards
from sweepkit.sample import Sample

SHARD_BYTES = 256 * 2**20
PICTURES = "pictures.npy"
_PICTURE = np.dtype([("checksum", "<u4"), ("thumbnail", f"V{3 * THUMBNAIL**2}")])
_FIELDS = [name for name in Sample.__slots__ if name not in ("group", "copies")]
_BLOCK = tarfile.BLOCKSIZE
_BLANK = tarfile.TarInfo("").tobuf(tarfile.USTAR_FORMAT)  # no owner and no clock
_BLANK_SUM = int(_BLANK[148:154], 8) - sum(_BLANK[124:135])
_JSON = json.JSONEncoder(separators=(",", ":"), check_circular=False)

type Item = tuple[Sample, Picture | None]


def as_json(sample: Sample) -> bytes:
    stored: dict[str, Any] = {name: getattr(sample, name) for name in _FIELDS}
    if sample.objects:
        stored["objects"] = [
            {"label": item.label, "box": item.box, "points": item.points} for item in sample.objects
        ]
    return _JSON.encode(stored).encode()


def pack(folder: Path, name: str, items: Iterable[Item]) -> list[str]:
    """Write NAME.jsonl, NAME-00000.tar and so on. Returns the names of the tars."""
    shards: list[str] = []
    records = _records(folder, name, items)
    record = next(records, None)
    while record:
        shards.append(f"{name}-{len(shards):05d}.tar")
        lines = []
        # Blocks are written directly: TarFile would keep every header, and copy every image.
        with (folder / shards[-1]).open("wb", buffering=2**20) as tar:
            offset = 0
            while record and offset < SHARD_BYTES:
                places = []
                for member, body in record.items():
                    offset += tar.write(_header(member, len(body)))
                    places.append(f"{member.partition('.')[2]} {offset} {len(body)} {member}")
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


def _records(folder: Path, name: str, items: Iterable[Item]) -> Iterator[dict[str, bytes]]:
    with (folder / f"{name}.jsonl").open("wb") as listing:
        for index, (sample, picture) in enumerate(items):
            text = as_json(sample)
            listing.write(text + b"\n")
            key = f"{index:08d}"
            image = {f"{key}.{picture.extension}": stored_bytes(picture)} if picture else {}
            yield image | {f"{key}.json": text}


def write_pictures(folder: Path, pictures: Sequence[Picture]) -> None:
    np.save(folder / PICTURES, np.array([(p.checksum, p.thumbnail) for p in pictures], _PICTURE))


def read_pictures(shards: Shards, samples: Sequence[Sample]) -> list[Picture]:
    """The pictures in the shards. A table has none."""
    stored = np.load(shards.path / PICTURES).tolist()
    return [
        Picture(blob, checksum, extension, each.fingerprint, each.width, each.height, 1, thumbnail)
        for (checksum, thumbnail), (extension, blob), each in zip(
            stored, shards.images, samples, strict=False
        )
    ]
