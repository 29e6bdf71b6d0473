"""Records from files, as people save them."""

from ._read import inspect_file, read
from ._report import FileReport

__all__ = ["FileReport", "inspect_file", "read"]
