"""Label files and folders, in any known format, as one kind of entry."""

from .tree import find_images

__all__ = ["find_images"]
