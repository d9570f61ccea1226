"""Every use of a library's private names, a file each.

A patch should protect privacy or save a twentieth of a workload; docs/patches.md has the times.
The product works without it, so it is left out on a release that it was not read against,
and where SWEEPKIT_NO_PATCHES names it or is `all`.
"""

import os
import re
from functools import cache
from importlib import metadata

type Release = tuple[int, int]

SWITCH = "SWEEPKIT_NO_PATCHES"
# The first and the last release that the patches are known to suit. pyproject.toml stops there.
RELEASES: dict[str, tuple[Release, Release]] = {
    "ray": ((2, 61), (2, 61)),
    "timm": ((1, 0), (1, 1)),
    "torch": ((2, 11), (2, 16)),
    "torchvision": ((0, 26), (0, 29)),
}
# Each patch's file, and the libraries whose insides it relies on.
PATCHES = {
    "cpu_layers": ("torch",),
    "cpu_tape": ("torch",),
    "fused_adam": ("torch",),
    "ray_start": ("ray",),
    "ray_workers": ("ray",),
    "timm_import": ("timm", "torch", "torchvision"),
    "tune_imports": ("ray",),
}


def applies(patch: str) -> bool:
    off = os.environ.get(SWITCH, "").split(",")
    return patch not in off and "all" not in off and all(map(is_known, PATCHES[patch]))


@cache
def is_known(library: str) -> bool:
    first, last = RELEASES[library]
    major, minor = map(int, re.findall(r"\d+", metadata.version(library))[:2])
    return first <= (major, minor) <= last
