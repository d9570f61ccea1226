from tests.data.formats.conftest import root

__all__ = ["root"]
