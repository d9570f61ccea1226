from tests.formats.conftest import root

__all__ = ["root"]
