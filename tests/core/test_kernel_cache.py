import os
import subprocess
import sys

import pytest

ENTRY_POINT = """
from dynsift.core._compiled import entry_point
from ._scaling import scale


@entry_point
def compute_value(x):
    return scale(x)
"""
KERNEL = """
from dynsift.core._compiled import kernel
from . import FACTOR


@kernel
def scale(x):
    return FACTOR * x
"""
PROGRAM = "from engine._entry import compute_value as f; print(f(1.0), sum(f.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    (directory := tmp_path / "engine").mkdir()
    for name, source in {"__init__": "FACTOR = 2\n", "_entry": ENTRY_POINT, "_scaling": KERNEL}.items():
        (directory / f"{name}.py").write_text(source)
    assert run_entry_point(directory) == (2, "compiled")
    return directory


def run_entry_point(package):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")}
    command = [sys.executable, "-B", "-c", PROGRAM]
    run = subprocess.run(command, cwd=package.parent, env=environment, capture_output=True, text=True, check=True)
    value, hit_count = run.stdout.split()
    return float(value), "cached" if int(hit_count) else "compiled"


def test_change_to_a_called_kernel_or_its_constant_recompiles(package):
    assert run_entry_point(package) == (2, "cached")
    (package / "_scaling.py").write_text(KERNEL.replace("* x", "* x + 1"))
    assert run_entry_point(package) == (3, "compiled")
    (package / "__init__.py").write_text("FACTOR = 5\n")
    assert run_entry_point(package) == (6, "compiled")
    assert len(list(package.parent.rglob("*.nbc"))) == 1


def flip_middle_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def test_damaged_cache_file_is_recompiled_and_replaced(package):
    (path,) = package.parent.rglob("*.nbc")
    for damaged in (b"", path.read_bytes()[:100], flip_middle_byte(path.read_bytes())):
        path.write_bytes(damaged)
        assert run_entry_point(package) == (2, "compiled")
    assert run_entry_point(package) == (2, "cached")
