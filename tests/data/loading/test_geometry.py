"""Boxes and points follow the pixels through every crop, resize and augmentation, and back."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image

from sweepkit.config.schema import AugmentConfig
from sweepkit.data.loading.augment import Augment
from sweepkit.portable.geometry import to_image, to_input
from sweepkit.portable.images import crop_windows

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
sizes = st.tuples(st.integers(48, 96), st.integers(48, 96))
configs = st.builds(
    AugmentConfig,
    hflip=st.booleans(),
    vflip=st.booleans(),
    transpose=st.booleans(),
    crop=st.sampled_from([1.0, 0.6]),
    zoom=st.sampled_from([0.0, 0.2]),
    rotate=st.sampled_from([0.0, 15.0, 90.0]),
    shift=st.sampled_from([0.0, 4.0]),
    brightness=st.sampled_from([0.0, 0.2]),
)


def centre_of_light(channel):
    rows, columns = np.indices(channel.shape) + 0.5
    return np.array([(columns * channel).sum(), (rows * channel).sum()]) / channel.sum()


def extent_of_light(channel):
    rows, columns = np.nonzero(channel > channel.max() / 2)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@seeded
@given(configs, sizes, st.tuples(*[st.integers(-12, 12)] * 4), st.integers(0, 99))
def test_labels_follow_the_pixels(config, size, margins, epoch):
    pixels = np.zeros((120, 160, 3), dtype=np.uint8)
    pixels[50:58, 68:76, 0] = 200  # a point at (72, 54)
    pixels[52:70, 66:96, 1] = 200  # a box
    labels = {"points": np.float32([[[72, 54]]]), "boxes": np.float32([[[66, 52, 96, 70]]])}
    window = np.array([[0, 0, 160, 120]]) + margins
    moved = to_input(labels, window, size)
    back = to_image(moved, window, size)
    assert all(np.allclose(back[name], labels[name], atol=1e-3) for name in labels)

    augment = Augment(config, size, seed=0, mirror=[0], has_points=True)
    plan = augment.plan(epoch, 1)
    image = augment.pixels(
        torch.from_numpy(crop_windows(Image.fromarray(pixels), window, size)), plan
    )[0]
    targets = augment.targets({k: torch.from_numpy(v) for k, v in moved.items()}, plan)
    box = targets["boxes"][0, 0].numpy()
    assume((box[:2] > 2).all() and (box[2:] < np.array(size) - 2).all())
    assert np.allclose(centre_of_light(image[..., 0].numpy()), targets["points"][0, 0], atol=0.15)
    assert np.allclose(extent_of_light(image[..., 1].numpy()), box, atol=2)


@seeded
@given(configs, st.integers(0, 99))
def test_left_stays_left_in_a_mirror(config, epoch):
    """Left eye, right eye, mouth: with the eyes swapped in a mirror, the turn keeps its sense."""
    face = torch.tensor([[20.0, 20], [44, 20], [32, 44], [np.nan, np.nan]]).expand(16, 4, 2)
    for mirror in ([1, 0, 2, 3], None):
        augment = Augment(config, (64, 64), seed=1, mirror=mirror, has_points=True)
        points = augment.targets({"points": face}, augment.plan(epoch, 16))["points"]
        assert (torch.linalg.det(points[:, 1:3] - points[:, :1]) > 0).all()
        assert points[:, 3].isnan().all()


def test_a_plan_depends_on_the_seed_the_epoch_and_the_example_alone():
    config = AugmentConfig(hflip=True, crop=0.5, rotate=10, contrast=0.2)
    plan = Augment(config, (32, 32), seed=3).plan(5, 50)
    assert torch.equal(Augment(config, (32, 32), seed=3).plan(5, 20), plan[:20])
    assert not torch.equal(Augment(config, (32, 32), seed=3).plan(6, 50), plan)
    assert not torch.equal(Augment(config, (32, 32), seed=4).plan(5, 50), plan)


@pytest.mark.parametrize("view", range(8))
def test_reflections_move_pixels_without_blurring_them(view):
    images = torch.randint(0, 256, (1, 16, 16, 3), generator=torch.Generator().manual_seed(0))
    augment = Augment(AugmentConfig(hflip=True, vflip=True, transpose=True), (16, 16), seed=0)
    expected = images.flip([axis for axis, bit in ((2, 1), (1, 2)) if view & bit])
    expected = expected.transpose(1, 2) if view & 4 else expected
    found = augment.pixels(images, augment.plan(0, 1, np.array([view])))
    assert torch.allclose(found, expected.float(), atol=0.01)
