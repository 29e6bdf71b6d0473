"""Versioned dictionaries, and the JSON files that hold them."""

import json
import math
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ._messages import check_file_size

FORMAT_VERSION = 7
MAX_FILE_BYTES = 2_000_000_000

Loader = Callable[[Mapping[str, Any]], Any]


def stamped(kind: str, content: Mapping[str, Any]) -> dict[str, Any]:
    """Plain data that strict JSON can hold, marked with its kind and the format's version."""
    return {"format": "dynsift", "version": FORMAT_VERSION, "kind": kind, **plain(content)}


def checked_kind(saved: object, *expected: str) -> str:
    if not isinstance(saved, Mapping) or saved.get("format") != "dynsift" or type(saved.get("version")) is not int:
        raise ValueError("This was not saved by dynsift.")
    if saved["version"] > FORMAT_VERSION:
        raise ValueError(
            f"This was saved in format {saved['version']} by a later dynsift; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade dynsift."
        )
    if saved.get("kind") not in expected:
        raise ValueError(f"This holds a {saved.get('kind')!r}, where {' or '.join(expected)} is needed.")
    return saved["kind"]


def plain(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become "inf", "-inf" and "nan", which `float` reads back."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def _as_text(content: Mapping[str, Any]) -> str:
    return json.dumps(content, allow_nan=False, ensure_ascii=False)


def write_json(content: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """With a checksum, since a changed digit would still be valid JSON."""
    text = _as_text(content)
    write_whole(f'{text[:-1]}, "checksum": "{zlib.crc32(text.encode()):08x}"}}\n'.encode(), path)


def write_whole(content: bytes, path: str | os.PathLike[str]) -> None:
    """Write beside the target and then rename, so that a failure leaves any earlier file whole."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save {path}: it exists, and is not a regular file.")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def read_json(path: str | os.PathLike[str]) -> Any:
    check_file_size(Path(path), MAX_FILE_BYTES)
    try:
        content = json.loads(Path(path).read_bytes())
        stated = content.pop("checksum", None) if isinstance(content, dict) else None
        sound = stated is None or stated == f"{zlib.crc32(_as_text(content).encode()):08x}"
    except (ValueError, RecursionError) as error:
        raise ValueError(f"It is damaged, or is not JSON ({error}).") from None
    if not sound and content.get("version") in range(FORMAT_VERSION + 1):
        raise ValueError('It is damaged: its checksum does not match. If you edited it, delete its "checksum" entry.')
    return content
