"""The demo's data: the UCI handwritten digits (Alpaydin and Kaynak), which scikit-learn ships."""

from pathlib import Path

from filelock import FileLock
from PIL import Image

from sweepkit.system import storage

OVERRIDES = (
    "sweep.name=demo",
    "model.name=resnet18.tv_in1k",
    "data.size=32",
    "augment.hflip=false",  # a digit's mirror image is not that digit
    "train.batch_size=64",
    "train.backbone_lr=0.3",
    "sweep.trials=8",
    "sweep.space.train.lr={low: 1e-3, high: 1e-2}",
    "sweep.space.train.epochs=[3, 6]",
    "sweep.space.model.frozen=[2, 3, 4]",
)


def write_digits() -> Path:
    """A folder of PNG files per digit."""
    target = storage.folder("demo") / "digits"
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            from sklearn.datasets import load_digits

            scratch, digits = target.with_suffix(".partial"), load_digits()
            for index, (pixels, digit) in enumerate(zip(digits.images, digits.target, strict=True)):
                (scratch / str(digit)).mkdir(parents=True, exist_ok=True)
                image = Image.fromarray((255 - pixels * 255 / 16).astype("uint8"))
                image.save(scratch / str(digit) / f"{index:04}.png")
            scratch.rename(target)
    return target
