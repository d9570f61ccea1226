"""Progress and messages. They go to stderr, so that stdout holds results alone."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console

# File and class names are the user's text: brackets and colons in them are not markup.
console = Console(stderr=True, markup=False, emoji=False, highlight=False)


def say(message: str, style: str | None = None) -> None:
    """Print a message without wrapping it, so that paths and commands can be copied whole."""
    console.print(message, style=style, soft_wrap=True)


@contextmanager
def pinned_to_stderr() -> Iterator[None]:
    """Keep to the present stderr while the block redirects it."""
    console.file = sys.stderr
    try:
        yield
    finally:
        console.file = None  # type: ignore[assignment]


def tracked[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """`items`, with a progress bar on a terminal. What is printed meanwhile stays on stdout."""
    from rich.progress import Progress

    hidden = not console.is_terminal
    with Progress(console=console, transient=True, redirect_stdout=False, disable=hidden) as bar:
        yield from bar.track(items, total, description=description)
