"""The work of one of Pillow's threads or processes. It needs no PyTorch, so they start quickly."""

import io
from collections.abc import Sequence

import numpy as np

from sweepkit.portable.images import crop_windows, open_image


def decode_crops(images: Sequence[tuple[bytes, np.ndarray]], size: Sequence[int]) -> np.ndarray:
    """uint8 [windows, height, width, 3], from encoded images with their windows."""
    crops = (crop_windows(open_image(io.BytesIO(image)), each, size) for image, each in images)
    return np.concatenate(list(crops))
