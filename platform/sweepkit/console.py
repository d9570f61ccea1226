"""Progress and messages. They go to stderr, so that stdout holds results alone."""

from rich.console import Console

# File and class names are the user's text: brackets and colons in them are not markup.
console = Console(stderr=True, markup=False, emoji=False, highlight=False)


def say(message: str, style: str | None = None) -> None:
    """Print a message without wrapping it, so that paths and commands can be copied whole."""
    console.print(message, style=style, soft_wrap=True)
