"""Reads the stored sample and a fresh file with h5py, and offers Sidus changed ones.

usage: with_h5py.py MPIRUN SAMPLE_PROGRAM STORED_SAMPLE
"""

import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

try:
    import h5py
    import numpy as np
except ImportError as missing:
    print(f"skipped: {missing}")
    sys.exit(77)

mpirun, program, stored = sys.argv[1:]


def run(action, file):
    return subprocess.run(
        [mpirun, "-np", "1", program, action, file], capture_output=True, text=True, check=False
    )


def checksum(elements):
    word = math.gcd(elements.dtype.itemsize, 8)
    x = np.frombuffer(elements.tobytes(), f"<u{word}").astype(np.uint64)
    x += np.arange(1, x.size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (1 + int((x ^ (x >> np.uint64(31))).sum())) % 2**64


def check(file):
    expected = {
        "fields/A": (np.arange(35.0) + 0.5).reshape(5, 7),
        "rows": np.arange(-2, 4, dtype=np.int16).reshape(2, 3),
        "colours": np.arange(1, 7, dtype=np.uint8).view("V3"),
        "step": np.int64(42),
        "phase": np.complex64(1 - 2j),
        "converged": np.bool_(True),
    }
    with h5py.File(file, "r") as opened:
        assert opened.attrs["sidus_checkpoint_version"] == 1
        for name, wanted in expected.items():
            found = opened[name][()]
            assert (found.dtype, found.shape, found.tobytes()) == (
                wanted.dtype,
                wanted.shape,
                wanted.tobytes(),
            ), name
            assert int(opened[".checksums"][name][()]) == checksum(found), name


def changed(folder, change):
    file = shutil.copyfile(stored, Path(folder, "changed.h5"))
    with h5py.File(file, "r+") as opened:
        change(opened)
    return run("check", file)


def compress(opened):
    elements = opened.pop("fields/A")[()]
    opened.create_dataset("fields/A", data=elements, compression="gzip")


with tempfile.TemporaryDirectory() as work:
    assert run("write", Path(work, "fresh.h5")).returncode == 0
    check(Path(work, "fresh.h5"))
    check(stored)
    assert changed(work, compress).returncode == 0
    assert (
        "format has version 2"
        in changed(work, lambda f: f.attrs.modify("sidus_checkpoint_version", 2)).stderr
    )
    assert "not a checkpoint" in changed(work, lambda f: f.attrs.pop("sidus_checkpoint_version")).stderr
