"""Batched augmentation: one affine map and one change of light per example and epoch.

A *plan* has a row per example: the 2x3 map from input pixels to augmented pixels, its inverse in
`affine_grid`'s coordinates, a brightness and a contrast. It depends on the seed, the epoch and the
example's position alone, so every trial, batch size and device sees the same data.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sweepkit.config.schema import AugmentConfig
from sweepkit.task import Tensors

REFLECTIONS = ("hflip", "vflip", "transpose")
MOVED = {"boxes", "points"}  # the targets that follow the pixels
DRAWS = 11


def shuffled(seed: int, epoch: int, count: int) -> Tensor:
    """The order of an epoch's examples."""
    return torch.from_numpy(np.random.default_rng([seed, epoch, 1]).permutation(count))


class Augment:
    def __init__(
        self,
        config: AugmentConfig,
        size: Sequence[int],
        seed: int,
        mirror: Sequence[int] | None = None,
        has_points: bool = False,
    ) -> None:
        rigid = replace(config, hflip=False, vflip=False, transpose=False)
        if has_points and mirror is None:
            config = rigid
        self.config, self.size, self.seed, self.mirror = config, np.array(size), seed, mirror
        self.reflections = [name for name in REFLECTIONS if getattr(config, name)]
        # Reflections alone give an example few looks. With anything else, each epoch is new.
        self.views = 2 ** len(self.reflections) if rigid == AugmentConfig() else None
        self.key = None if self.views == 1 else (asdict(config), seed)

    def view_names(self) -> list[int]:
        """For each view, a number that means the same whichever reflections are switched on."""
        bits = [1 << REFLECTIONS.index(name) for name in self.reflections]
        views = range(2 ** len(bits))
        return [sum(bit for at, bit in enumerate(bits) if view >> at & 1) for view in views]

    def _draws(self, epoch: int, count: int) -> np.ndarray:
        return np.random.default_rng([self.seed, epoch, 0]).random((count, DRAWS))

    def views_in(self, epoch: int, count: int) -> np.ndarray:
        """[count]: which reflections each example gets, one bit for each."""
        return (self._draws(epoch, count)[:, 0] * 2 ** len(self.reflections)).astype(np.int64)

    def plan(self, epoch: int, count: int, views: np.ndarray | None = None) -> Tensor:
        """float32 [count, 14]. `views` sets the reflections instead of drawing them."""
        config, half = self.config, self.size / 2
        views = self.views_in(epoch, count) if views is None else views
        draws = self._draws(epoch, count) * 2 - 1
        _, area, aspect, zoom, angle, brightness, contrast = draws.T[:7]

        # In coordinates that run from -1 to 1: reflect, then crop.
        linear = np.tile(np.eye(2), (count, 1, 1))
        matrices = {"hflip": [[-1, 0], [0, 1]], "vflip": [[1, 0], [0, -1]]}
        for bit, name in enumerate(self.reflections):
            chosen = (views >> bit & 1) == 1
            linear[chosen] = np.array(matrices.get(name, [[0, 1], [1, 0]])) @ linear[chosen]
        offset = np.zeros((count, 2))
        if config.crop < 1:
            share = config.crop + (1 - config.crop) * (area + 1) / 2
            stretch = (4 / 3) ** np.stack([aspect, -aspect], axis=1)
            kept = np.sqrt(share[:, None] * stretch).clip(max=1)
            linear, offset = linear / kept[:, :, None], draws[:, 7:9] * (1 - kept) / kept

        # In pixels around the centre, where a turn keeps shapes: zoom, rotate, shift.
        angle = np.radians(config.rotate * angle)
        turn = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], axis=1)
        turn = turn.reshape(count, 2, 2) * (1 + config.zoom * zoom)[:, None, None] * half
        from_unit = np.tile(np.eye(3), (count, 1, 1))
        from_unit[:, :2, :2] = turn @ linear
        from_unit[:, :2, 2] = (turn @ offset[:, :, None])[:, :, 0] + half
        from_unit[:, :2, 2] += config.shift * draws[:, 9:11]

        to_unit = np.array([[1 / half[0], 0, -1], [0, 1 / half[1], -1], [0, 0, 1]])
        forward, backward = from_unit @ to_unit, np.linalg.inv(to_unit @ from_unit)
        columns = [forward[:, :2].reshape(count, 6), backward[:, :2].reshape(count, 6)]
        light = [1 + config.brightness * brightness, 1 + config.contrast * contrast]
        return torch.from_numpy(np.column_stack([*columns, *light])).float()

    def pixels(self, images: Tensor, plan: Tensor) -> Tensor:
        """Images [B, height, width, 3] with values up to 255, in and out; black outside."""
        images = images.permute(0, 3, 1, 2).float()
        if self.config.brightness or self.config.contrast:
            brightness, contrast = plan[:, 12:].T[:, :, None, None, None]
            mean = images.mean(dim=(1, 2, 3), keepdim=True)
            images = torch.addcmul(
                mean * (1 - contrast) * brightness, images, contrast * brightness
            )
            images = images.clamp_(0, 255)
        # Not `affine_grid`, whose matrix product takes longer than the sampling.
        ys, xs = (
            (torch.arange(n, device=plan.device) + 0.5) * (2 / n) - 1 for n in images.shape[2:]
        )
        across, down, origin = plan[:, 6:12].reshape(-1, 1, 1, 2, 3).unbind(-1)
        grid = torch.addcmul(origin, across, xs[:, None]) + down * ys[:, None, None]
        return F.grid_sample(images, grid, align_corners=False).permute(0, 2, 3, 1)

    def targets(self, targets: Tensors, plan: Tensor) -> Tensors:
        """Move points, and replace boxes by the upright boxes around their moved corners."""
        maps = plan[:, :6].reshape(-1, 2, 3)

        def move(points: Tensor) -> Tensor:
            flat = points.reshape(len(maps), -1, 1, 2)
            return ((flat * maps[:, None, :, :2]).sum(-1) + maps[:, None, :, 2]).view_as(points)

        moved = dict(targets)
        if "boxes" in targets:
            corners = move(targets["boxes"][..., [0, 1, 2, 1, 0, 3, 2, 3]]).unflatten(-1, (4, 2))
            moved["boxes"] = torch.cat([corners.amin(-2), corners.amax(-2)], dim=-1)
        if "points" in targets:
            points = moved["points"] = move(targets["points"])
            if self.reflections and self.mirror is not None:
                mirrored = maps[:, 0, 0] * maps[:, 1, 1] < maps[:, 0, 1] * maps[:, 1, 0]
                mirrored = mirrored.view(-1, *[1] * (points.ndim - 1))
                moved["points"] = torch.where(mirrored, points[..., list(self.mirror), :], points)
        return moved
