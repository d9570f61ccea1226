"""Any model in timm's registry."""

import re
from pathlib import Path

from sweepkit.model import STAGES, Layout, Model
from sweepkit.system.startup import preload

# The usual backbones, so that a sweep's driver need not import timm to count their stages.
USUAL = re.compile(
    r"resnet\d+d?\b|vgg\d|convnext_|efficientnet_b\d|mobilenetv3_|vit_[a-z]+_patch14_dinov2"
)


class Timm(Model):
    reads = ("pretrained", "pooled")
    imports = ("timm",)
    fine_tuned = True

    @property
    def stage_count(self) -> int | None:
        return STAGES if USUAL.match(self.config.name) else None

    @property
    def ends_in_vector(self) -> bool:
        return self.config.pooled

    def weights_file(self) -> Path | None:
        from sweepkit.models.timm_weights import weights_file

        return weights_file(self.config)

    def build(self, shape: tuple[int, ...], load: bool) -> Layout:
        preload(*self.imports)
        from sweepkit.models import timm_stages

        return timm_stages.build(self.config, (shape[1], shape[2]), load)
