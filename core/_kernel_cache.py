"""The disk cache of compiled kernels.

numba's own cache checks only the file that defines an entry point, although the compiled code includes every kernel
that it calls. It also loads damaged machine code unchecked. This cache checks all the sources and the stored bytes.
"""

import contextlib
import hashlib
import importlib.util
import pickle
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize

from ._saving import write_whole

_RELATIVE_IMPORT = re.compile(r"^from (\.[\w.]*) import", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.FunctionCache):
    """numba chooses the directory and serializes the code; `_CacheFiles` stores it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stem = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}.{sys.implementation.cache_tag}"
        self._cache_file = _CacheFiles(Path(self.cache_path, stem), compute_source_digest(function.__module__))


class _CacheFiles:
    """One file for each signature and CPU. It starts with a checksum of the source digest and of its own payload."""

    def __init__(self, stem: Path, source_digest: bytes) -> None:
        self._stem, self._source_digest = stem, source_digest

    def load(self, key: tuple[Any, ...]) -> Any:
        """None, so that numba compiles, if the file is missing, stale or damaged."""
        try:
            content = self._get_path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(payload) if checksum == self._compute_checksum(payload) else None

    def save(self, key: tuple[Any, ...], compiled: Any) -> None:
        payload = serialize.dumps(compiled)
        with contextlib.suppress(OSError):  # a full disk costs only a later recompilation
            write_whole(self._compute_checksum(payload) + payload, self._get_path(key))

    def _get_path(self, key: tuple[Any, ...]) -> Path:
        signature, target, _bytecode_hashes = key
        return Path(f"{self._stem}.{hashlib.sha256(repr((signature, target)).encode()).hexdigest()[:16]}.nbc")

    def _compute_checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._source_digest + payload).digest()


@cache
def compute_source_digest(module_name: str) -> bytes:
    """Digest the compiler's versions, a module's source, and the kernel modules that it imports at any depth."""
    sources: dict[str, str] = {}
    pending = [module_name]
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name], imported = _read_module(name)
            pending += filter(is_kernel_module, imported)
    versions = numba.__version__, llvmlite.__version__, np.__version__
    return hashlib.sha256(repr((versions, sorted(sources.items()))).encode()).digest()


def is_kernel_module(name: str) -> bool:
    """Whether a kernel may use this module's functions, constants and tuple types."""
    return "engine" in name.split(".") or name.endswith("._compiled")


@cache
def _read_module(name: str) -> tuple[str, list[str]]:
    """The source of an imported module, and the names of the modules that it imports relatively."""
    module = sys.modules[name]
    source = Path(str(module.__file__)).read_text("utf-8")
    return source, [
        importlib.util.resolve_name(target, module.__package__) for target in _RELATIVE_IMPORT.findall(source)
    ]
