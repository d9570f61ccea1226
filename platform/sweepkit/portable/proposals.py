"""Regions that may hold an object, from OpenCV's fast selective search."""

import math

import numpy as np
from PIL import Image

# The search's time grows faster than the number of pixels, so larger images are scaled down.
MAX_PIXELS = 512 * 512


def propose(image: Image.Image, limit: int) -> np.ndarray:
    """int64 [k, 4] boxes (x1, y1, x2, y2) of an RGB image, with 1 <= k <= limit.

    The same pixels always give the same boxes in the same order.
    """
    import cv2

    scale = min(1.0, math.sqrt(MAX_PIXELS / (image.width * image.height)))
    # OpenCV cannot take the gradients of an image that is a few pixels thin.
    size = [max(16, round(side * scale)) for side in image.size]
    pixels = np.asarray(image.resize((size[0], size[1]), Image.Resampling.BILINEAR))
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(np.ascontiguousarray(pixels[..., ::-1]))
    search.switchToSelectiveSearchFast()
    corners, sides = np.reshape(search.process(), (-1, 2, 2)).transpose(1, 0, 2)
    stretch = np.divide(image.size, size)
    boxes = np.hstack([np.floor(corners * stretch), np.ceil((corners + sides) * stretch)])
    boxes = np.vstack([boxes.clip(0, image.size * 2), (0, 0, *image.size)]).astype(np.int64)
    # OpenCV's own order comes from a global random generator. A seeded shuffle of the sorted boxes
    # repeats, and lets a limit thin out all sizes and places alike.
    return np.random.default_rng(0).permutation(np.unique(boxes, axis=0))[:limit]
