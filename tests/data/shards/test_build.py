import io
import os
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from PIL import Image, ImageOps

from sweepkit.config.schema import DataConfig
from sweepkit.data.shards import summary
from sweepkit.data.shards.build import ensure_shards
from sweepkit.data.shards.reader import ShardSet
from sweepkit.data.shards.split_tars import write_split_tars
from sweepkit.errors import InputError
from sweepkit.portable.images import open_image
from tests.data.formats.files import photo, put, put_classes, read, shard, voc

BUILD = """
import os, sys
from sweepkit.config.schema import DataConfig
from sweepkit.data.shards import build
from sweepkit.data.shards import summary
if sys.argv[2] == "die":
    summary.draw_sheet = lambda *_: os._exit(9)
print(build.ensure_shards(DataConfig(source=sys.argv[1]), "classes").path)
assert not {"torch", "pandas"} & sys.modules.keys()
"""


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def oriented(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


@pytest.fixture
def odd_images(root):
    """One of each kind of image that a decoder may get wrong."""
    image = photo(0)
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    faded = image.convert("RGBA")
    faded.putalpha(photo(1).convert("L"))
    kinds = {
        "plain.jpg": (image, {}),
        "progressive.jpg": (image, {"progressive": True}),
        "grey.jpg": (image.convert("L"), {}),
        "cmyk.jpg": (image.convert("CMYK"), {}),
        "rgb.jpg": (image, {"keep_rgb": True}),
        "xmp.jpg": (image, {"xmp": xmp}),
        "phone.jpg": (image, {"format": "MPO", "save_all": True, "append_images": [photo(2)]}),
        "png.jpg": (image, {"format": "PNG"}),
        "grey.png": (image.convert("L"), {}),
        "bits.png": (image.convert("1"), {}),
        "deep.png": (Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) * 257), {}),
        "palette.png": (image.convert("P"), {"transparency": 3}),
        "alpha.png": (faded, {}),
        "turned.png": (image, {"exif": oriented(6)}),
        "turned.tif": (image, {"exif": oriented(6)}),
        "float.tif": (Image.fromarray(np.asarray(image)[..., 0].astype(np.float32) / 255), {}),
        "moving.gif": (image, {"save_all": True, "append_images": [photo(2)]}),
        "lossy.webp": (image, {}),
        "old.bmp": (image, {}),
    } | {f"exif{n}.jpg": (image, {"exif": oriented(n)}) for n in range(10)}
    for name, (content, options) in kinds.items():
        put(root / name, content, **options)
    jpeg, png = (root / "plain.jpg").read_bytes(), (root / "png.jpg").read_bytes()
    put(root / "tail.jpg", jpeg + b"more bytes")
    put(root / "stray.jpg", jpeg[:20] + b"\0\0" + jpeg[20:])
    put(root / "endless.png", png[:-6])
    put(root / "checksum.png", png[:-16] + bytes(4) + png[-12:])
    return root


def test_dali_webdataset_and_pillow_read_the_same_pictures(odd_images, monkeypatch):
    import webdataset

    dali = pytest.importorskip("nvidia.dali")
    monkeypatch.setattr("sweepkit.data.shards.pack.SHARD_BYTES", 40_000)
    shards = shard(odd_images, whole=True)
    split = shards.splits["test"]
    tars = [str(shards.path / name) for name in shards.shards.tars]
    assert len(tars) > 1
    assert len(split.samples) == len(list(odd_images.iterdir()))

    @dali.pipeline_def(batch_size=len(split.samples), num_threads=1, device_id=None)
    def pipeline():
        indexes = [tar.removesuffix("tar") + "idx" for tar in tars]
        encoded = dali.fn.readers.webdataset(paths=tars, index_paths=indexes, ext=["jpg;png"])
        return dali.fn.decoders.image(encoded, output_type=dali.types.RGB)

    (decoded,) = pipeline().run()
    stock = list(
        webdataset.WebDataset(tars, shardshuffle=False).decode().to_tuple("jpg;png", "json")
    )
    for index, sample in enumerate(split.samples):
        seen = np.asarray(open_image(odd_images / sample.file))
        assert seen.shape == (sample.height, sample.width, 3)
        assert seen.std() > 20, sample.file
        assert np.array_equal(decoded.at(index), seen), sample.file
        assert np.array_equal(open_image(io.BytesIO(split.image(index))), seen), sample.file
        assert (stock[index][0], stock[index][1]["file"]) == (split.image(index), sample.file)
        if sample.file in ("plain.jpg", "exif6.jpg", "png.jpg"):
            assert split.image(index) == (odd_images / sample.file).read_bytes()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("frame", ["upright", "stored"])
def test_labels_turn_with_the_pixels(root, orientation, frame):
    stored = Image.new("L", (40, 20))
    stored.paste(255, (4, 2, 14, 8))
    path = put(root / "a.jpg", stored, exif=oriented(orientation), quality=100)
    upright = open_image(path).convert("L").point(lambda value: 255 * (value > 128))
    labelled = stored if frame == "stored" and orientation > 4 else upright
    put(root / "a.xml", voc([("mark", labelled.getbbox())], labelled.size))
    sample = read(root, "boxes")["a.jpg"]
    assert ((sample.width, sample.height), sample.objects[0].box) == (
        upright.size,
        upright.getbbox(),
    )


def test_the_same_input_gives_the_same_bytes_anywhere(root, tmp_path, monkeypatch):
    put_classes(root, "a", "b")
    before, first = contents(root), shard(root)
    monkeypatch.setenv("SWEEPKIT_HOME", str(tmp_path / "other"))
    monkeypatch.setattr("sweepkit.data.shards.images._MANY", 1)  # by processes instead of threads
    second = shard(shutil.copytree(root, tmp_path / "moved"))
    assert first.path != second.path
    assert contents(first.path) == contents(second.path)
    assert contents(root) == before


def test_every_change_gives_new_shards_and_nothing_else_does(root, monkeypatch):
    put_classes(root, "a", "b", count=10)
    put(root / "a/last.bmp", photo(1))
    hashes = [shard(root).hash, shard(root, seed=1).hash, shard(root, test=0).hash]
    with monkeypatch.context() as patch:
        patch.delattr("sweepkit.data.shards.check.check")  # so that any rebuilding fails
        assert shard(root, size=[64, 64], grey=True).hash == hashes[0]
    old = (root / "a/last.bmp").stat()
    os.utime(
        put(root / "a/last.bmp", ImageOps.flip(photo(1))), ns=(old.st_atime_ns, old.st_mtime_ns)
    )
    hashes.append(shard(root).hash)
    (root / "a/last.bmp").rename(root / "b/last.bmp")
    hashes.append(shard(root).hash)
    assert len(set(hashes)) == 5


def test_another_split_shares_the_shards(root, home, monkeypatch):
    put_classes(root, "a", "b", count=10)
    sets = [shard(root), shard(root, group=r"^\d"), shard(root, whole=True)]
    monkeypatch.delattr("sweepkit.data.shards.check.check")
    sets += [shard(root, seed=1), shard(root, val=0.3, test=0)]
    assert len({each.hash for each in sets}) == len(sets)
    assert [tar.parent for tar in home.rglob("*.tar")] == [sets[0].path]
    assert [ShardSet(each.file).counts for each in sets] == [each.counts for each in sets]


def test_a_label_file_and_its_images_are_both_watched(root):
    put(root / "images/1.jpg", photo(1))
    source = put(root / "labels/l.csv", "file,label\n1.jpg,a\n2.jpg,b\n")
    hashes = {shard(source, whole=True).hash}
    for path, content in ((root / "images/2.jpg", photo(2)), (source, "file,label\n1.jpg,c\n")):
        put(path, content)
        hashes.add(shard(source, whole=True).hash)
    assert len(hashes) == 3


def test_damaged_shards_are_made_again(root):
    put_classes(root, "a", "b")
    whole = contents(shard(root).path)
    (shard(root).path / "samples-00000.tar").write_bytes(b"")
    assert contents(shard(root).path) == whole


def test_a_killed_run_leaves_nothing_complete_and_two_at_once_agree(root, home):
    put_classes(root, "a", "b")
    command, store = [sys.executable, "-c", BUILD, str(root)], home / "shards"
    assert subprocess.run([*command, "die"], check=False).returncode == 9
    assert not list(store.glob("*/manifest.json"))
    runs = [subprocess.Popen([*command, "live"], stdout=subprocess.PIPE, text=True) for _ in "ab"]
    assert {run.communicate()[0].strip() for run in runs} == {str(shard(root).path)}
    assert [run.returncode for run in runs] == [0, 0]
    assert not list(store.glob(".*"))


def test_our_own_and_other_tars_are_sources(root):
    put_classes(root / "photos", "a", "b")
    first = shard(root / "photos")
    write_split_tars(first, root / "tars")
    again = shard(root / "tars", seed=1)
    assert again.counts == first.counts
    assert again.splits["val"].image(1) == first.splits["val"].image(1)
    with tarfile.open(root / "theirs.tar", "w") as tar:
        tar.add(root / "photos/a/0.jpg", "../out/s.jpg")
        tar.add(put(root / "label", "3\n"), "../out/s.cls")
    assert [each.label for each in read(root / "theirs.tar").values()] == ["3"]
    assert not (root.parent / "out").exists()


@pytest.mark.parametrize(
    ("source", "message"), [(None, "is not set"), ("absent", "not exist"), ("", "Expected")]
)
def test_a_source_without_data_is_an_input_error(root, source, message):
    with pytest.raises(InputError, match=message):
        ensure_shards(DataConfig(source=None if source is None else str(root / source)), "classes")


def test_the_summary_tells_what_happened(root, capsys):
    put_classes(root, "train/[red]", "train/b", "val/b")
    put(root / "val/b/bad.jpg", b"<html>")
    shutil.copy(root / "train/b/0.jpg", root / "val/b/copy.jpg")
    shards = shard(root)
    summary.show(shards)
    shown = capsys.readouterr().err
    for part in ("12 train, 7 val", "[red]", "80x40", "val/b/bad.jpg", "leaks: 1 of 7 val"):
        assert part in shown
    assert open_image(shards.path / shown.split("/")[-1].strip()).width > 1000
    assert "1 skipped" in summary.brief(shards)
    assert "leaks: 1 of 7 val" in shards.warnings[0]
