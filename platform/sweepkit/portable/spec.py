"""How one model's inputs are made and its outputs read."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Spec:
    """Stored with the model as JSON.

    An image is cut into *windows*, and each window, resized to `size`, is one input: the whole
    image; each object's box, enlarged by `margin`; or each of up to `proposals` regions from
    selective search. With a `tile`, an image much larger than that many pixels is not taken whole
    but as overlapping tiles. A table's model has `columns` instead.
    """

    classes: list[str] = field(default_factory=list)
    size: list[int] = field(default_factory=list)  # width, height
    grey: bool = False
    windows: Literal["whole", "objects", "proposals"] = "whole"
    tile: int = 0
    margin: float = 1.0
    proposals: int = 2000
    columns: list[dict[str, Any]] = field(default_factory=list)
    nms_iou: float = 0.5  # of two boxes of one class that overlap more, the weaker is dropped
    max_boxes: int = 300
    threshold: float = 0.0  # weaker boxes count towards AP, and are left out of answers
