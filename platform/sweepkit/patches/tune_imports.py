"""Keep Tune from importing MLflow before its first trial.

It does so to count the kinds of callback for usage statistics, also when those are off.
"""

from contextlib import AbstractContextManager
from typing import Any
from unittest import mock


def callbacks_uncounted() -> AbstractContextManager[Any]:
    return mock.patch("ray.air._internal.usage.tag_callbacks")
