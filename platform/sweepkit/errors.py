"""Errors that reach the user as a message rather than a traceback."""

import difflib
from collections.abc import Iterable


class SweepkitError(Exception):
    """A failure whose message says all there is to say. Commands exit with 1."""

    exit_code = 1


class InputError(SweepkitError):
    """A mistake in the user's config, data or arguments. Commands exit with 2."""

    exit_code = 2


class StorageError(SweepkitError):
    """A disk or a bucket failed. That is no trial's fault: the run stops, and can be resumed."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid name, or all of them when none is near."""
    names = sorted(valid)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]}?"
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return f"Choose from: {', '.join(names[:20])}{more}."
