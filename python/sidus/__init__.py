"""Tasks over NumPy arrays, on the CPUs and GPUs of any number of ranks.

A program says what each task reads and writes. Sidus infers the dependencies, moves the data, and gives the
result of running the tasks one by one::

    with sidus.Runtime() as rt:
        x = rt.borrow("x", np.arange(4.0))
        rt.submit("double", sidus.read_write(x), cpu=lambda x: np.multiply(x, 2, out=x))
        print(x.get())
"""

from sidus import _core
from sidus._arrays import Array, Ghosted, tile_box
from sidus._cluster import Cluster
from sidus._compiled import Compiled
from sidus._context import Acquisition, Recording
from sidus._core import Task
from sidus._cuda import DeviceArray, cuda_stream
from sidus._errors import CancelledError, Error, NoWorkerError, TaskError
from sidus._handles import Box, Future, Handle, Partition
from sidus._modes import Access, Reduction, commute, read, read_write, reduce, scratch, write
from sidus._runtime import Counters, Runtime

__version__: str = _core.version

__all__ = [
    "Access",
    "Acquisition",
    "Array",
    "Box",
    "CancelledError",
    "Cluster",
    "Compiled",
    "Counters",
    "DeviceArray",
    "Error",
    "Future",
    "Ghosted",
    "Handle",
    "NoWorkerError",
    "Partition",
    "Recording",
    "Reduction",
    "Runtime",
    "Task",
    "TaskError",
    "commute",
    "cuda_stream",
    "read",
    "read_write",
    "reduce",
    "scratch",
    "tile_box",
    "write",
]
