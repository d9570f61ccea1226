"""A large JPEG is checked at a reduced scale. What is learnt must be true of the whole."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from sweepkit.data.formats.entry import Blob
from sweepkit.data.shards.images import inspect, stored_bytes
from sweepkit.portable.images import open_image


def write(path, mode="RGB", orientation=1, progressive=False):
    noise = np.random.default_rng(0).integers(0, 255, (6, 8, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = Image.fromarray(noise).resize((803, 601)).convert(mode)
    image.save(path, exif=exif, progressive=progressive)
    return path


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("orientation", [1, 3, 5, 8])
def test_its_size_and_stored_pixels_are_the_upright_images(tmp_path, mode, orientation):
    path = write(tmp_path / "a.jpg", mode, orientation)
    picture, upright = inspect(Blob(str(path)), tmp_path), open_image(path)
    assert (picture.width, picture.height) == upright.size
    assert open_image(io.BytesIO(stored_bytes(picture))).tobytes() == upright.tobytes()
    small = np.asarray(upright.resize((16, 16), Image.Resampling.BOX), dtype=int).ravel()
    assert np.abs(small - list(picture.thumbnail)).mean() < 1


@pytest.mark.parametrize("progressive", [False, True])
def test_a_missing_end_is_found(tmp_path, progressive):
    path = write(tmp_path / "a.jpg", progressive=progressive)
    path.write_bytes(path.read_bytes()[:-300])
    assert "truncated" in inspect(Blob(str(path)))
