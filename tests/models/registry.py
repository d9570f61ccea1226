"""timm's families, and the smallest model of each."""

import contextlib
import math
from functools import cache

import timm
import torch
from torch.nn.modules.module import register_module_parameter_registration_hook

FAMILIES = [family for family in timm.list_modules() if timm.list_models(module=family)]


class _Larger(Exception):
    pass


@cache
def smallest(family):
    """By its number of weights. Making a model stops as soon as it has more than the best."""
    best, least, count = None, math.inf, 0

    def add(module, name, weight):
        nonlocal count
        count += weight.numel()
        if count >= least:
            raise _Larger

    with register_module_parameter_registration_hook(add):
        for name in timm.list_models(module=family):
            count = 0
            with contextlib.suppress(_Larger), torch.device("meta"):
                timm.create_model(name, num_classes=0)
                best, least = name, count
    return best
