"""One process's workers and tasks, and their end."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sidus import _core
from sidus._context import Body, Context, Earlier, attach, require_python_body, task_options
from sidus._errors import TaskError
from sidus._handles import Cell, Future, Handle
from sidus._layout import Order, Shape
from sidus._modes import Access

T = TypeVar("T")

_CPU, _CUDA = 0, 1


class Counters(NamedTuple):
    """What one runtime has done since it started. Every figure only grows."""

    tasks_submitted: int
    tasks_finished: int
    tasks_failed: int
    tasks_on_devices: int
    messages_sent: int
    messages_received: int
    bytes_sent: int
    bytes_received: int
    bytes_to_devices: int
    bytes_from_devices: int
    evictions: int


class Runtime(Context):
    """This process's workers, devices and task graph. Any thread may use it, and so may bodies.

    It lasts until it is closed, which a ``with`` block or the end of the interpreter does.
    """

    __module__ = "sidus"
    _is_distributed = False
    _native: _core.Runtime

    def __init__(self, **settings: object) -> None:
        """Start the workers.

        The settings are those of the manual, as in ``Runtime(cpu_workers=4, host_memory="8G", trace="out")``.
        One that is left out comes from the environment (``SIDUS_CPU_WORKERS``), or else from the machine.
        """
        plain = {
            key: os.fspath(each) if isinstance(each, os.PathLike) else each for key, each in settings.items()
        }
        # Python has no OpenCL bodies, so such a device would only take a core.
        self._native = self._local = _core.Runtime({"opencl_devices": 0, **plain})
        self._acquired = set()
        self._clusters: list[Context] = []
        _open_runtimes.append(self)

    @property
    def cpu_workers(self) -> int:
        """The number of CPU workers."""
        return self._native.workers(_CPU)

    @property
    def cuda_devices(self) -> int:
        """The number of CUDA devices."""
        return self._native.workers(_CUDA)

    def counters(self) -> Counters:
        """Return what this process has done so far."""
        return Counters(*self._native.counters())

    def borrow(self, name: str, array: NDArray[Any]) -> Handle:
        """Make a handle over an array's own memory, which holds its first value.

        Bodies see that memory, in its order and with its strides. After a wait the program may read the
        array; to change it, use ``acquire``. Two handles may overlap only if both arrays are read-only.
        """
        return self._make_borrower(name, array)

    def empty(
        self, name: str, shape: Shape = (), dtype: DTypeLike = np.float64, *, order: Order = "C"
    ) -> Handle:
        """Make an array's handle, which has no value, and takes no memory, until a task writes it."""
        return self._make_empty(name, shape, dtype, order)

    def value(self, name: str, initial: object = None) -> Handle:
        """Make a handle for any Python object."""
        return self._make_value(name, initial, travels=False)

    def submit(
        self,
        name: str,
        *accesses: Access,
        cpu: Body | None = None,
        cuda: Body | None = None,
        args: Sequence[object] = (),
        priority: int = 0,
        after: Earlier | None = None,
        cores: int | None = None,
    ) -> _core.Task:
        """Submit a task, and do not wait for it. The result is that of running all tasks one by one.

        Args:
            name: What errors, traces and performance models call the task.
            accesses: Its data, each in a mode such as ``read``. A body gets one parameter for each.
            cpu: The body for CPU workers, which gets NumPy arrays.
            cuda: The body for CUDA devices, which gets a ``DeviceArray`` for each array.
            args: Further parameters for the bodies. They are not copied.
            priority: Among tasks that are ready, a higher one runs sooner.
            after: Tasks or futures that must have ended first, well or not.
            cores: How many CPU workers' cores the body's own threads may use.
        """
        options = None if after is None and cores is None else task_options(after, None, cores)
        return self._native.submit(name, accesses, cpu, cuda, tuple(args), priority, options)

    def spawn(
        self,
        name: str,
        *accesses: Access,
        cpu: Callable[..., T],
        args: Sequence[object] = (),
        priority: int = 0,
        after: Earlier | None = None,
        cores: int | None = None,
    ) -> Future[T]:
        """Do as ``submit``, and return a future for what the body returns.

        In a body, the task is a child: the body may wait for it, and does not end before it has.
        """
        require_python_body(name, cpu)
        cell = Cell(travels=False)

        def produce(*given: object) -> None:
            cell.store(cpu(*given))

        options = task_options(after, None, cores, has_future=True)
        task = self._native.submit(name, accesses, produce, None, tuple(args), priority, options)
        return Future(task, cell.format())

    def cancel(self) -> None:
        """Skip every task that would start from now until the end of the next ``wait``."""
        self._native.cancel()

    def _finish(self, error: BaseException | None) -> None:
        if not self._native.is_open:
            return
        self._native.require_may_wait()
        try:
            for cluster in reversed(self._clusters.copy()):
                cluster._finish(error)
            self._release_acquired()
            if not isinstance(error, KeyboardInterrupt):
                self._native.drain(None)
            elif self._clusters or not self._give_up_tasks():
                return
        except (KeyboardInterrupt, TaskError) as later:
            if not isinstance(error, KeyboardInterrupt):
                self._finish(later)
            raise
        if self in _open_runtimes:
            _open_runtimes.remove(self)
        try:
            self._native.close()
        except TaskError as failure:
            if error is None:
                raise
            attach(error, failure)


_open_runtimes: list[Runtime] = []


@atexit.register
def _close_runtimes() -> None:
    """End the workers while they can still run Python."""
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    for runtime in reversed(_open_runtimes.copy()):
        notes = len(getattr(uncaught, "__notes__", ()))
        try:
            runtime._finish(uncaught)
        except TaskError as failure:
            traceback.print_exception(failure)
            _core.fail_at_exit()
        except BaseException:
            traceback.print_exc()  # A signal's handler has ended the wait.
        for note in getattr(uncaught, "__notes__", ())[notes:]:
            print(note, file=sys.stderr)
        if runtime._native.is_open:
            _end_by_interrupt()


def _end_by_interrupt() -> None:
    """Leave as the interpreter does after Ctrl-C, but without waiting for a body."""
    sys.stdout.flush()
    sys.stderr.flush()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)
