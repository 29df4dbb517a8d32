import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

import sidus


@pytest.fixture
def tmp_path():
    """Pytest's own folders are not safe for several ranks to clean up at once."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def rt():
    with sidus.Runtime(cpu_workers=2, cuda_devices=0) as runtime:
        yield runtime


@pytest.fixture
def world(rt):
    with sidus.Cluster(rt) as cluster:
        yield cluster


@pytest.fixture
def run(tmp_path):
    """Run a program in an interpreter of its own, or in several under the launcher."""

    def run_program(source, ranks=None, **environment):
        program = tmp_path / "program.py"
        preamble = "import os, signal, sys, threading, time, numpy as np, sidus; from sidus import *"
        program.write_text(preamble + textwrap.dedent(source))
        launcher = [] if ranks is None else [os.environ.get("MPIRUN", "mpirun"), "-np", str(ranks)]
        settings = {"SIDUS_CPU_WORKERS": "2", "SIDUS_CUDA_DEVICES": "0", **environment}
        command = [*launcher, sys.executable, program]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | settings)

    return run_program
