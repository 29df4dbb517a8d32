"""What a runtime and a cluster have in common."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sidus import _core
from sidus._compiled import resolve_body
from sidus._errors import Error, TaskError
from sidus._handles import READ, READ_WRITE, WRITE, Cell, Future, Handle, Partition
from sidus._layout import Order, Shape, as_shape, borrowed_layout, by_dimension, owned_format
from sidus._modes import Access

# A function, a Numba cfunc, a ctypes function or a `Compiled`.
Body = Callable[..., object] | _core.Compiled
Earlier = _core.Task | Future[Any] | Iterable[_core.Task | Future[Any]]


class Acquisition:
    """Holds a value for a ``with`` block, as ``acquire`` describes."""

    __module__ = "sidus"

    def __init__(self, context: Context, access: Access, rank: int | None = None) -> None:
        """Check the access, but do not take it yet."""
        modes = (READ,) if context._is_distributed and rank is None else (READ, WRITE, READ_WRITE)
        if not isinstance(access, _core.Access) or access.is_list or not access.handles:
            raise TypeError("acquire() takes an access to one handle, such as read(x)")
        if access.mode not in modes:
            raise TypeError(
                "acquire() takes read(), write() or read_write(), and a cluster writes only with rank="
            )
        self._context = context
        self._access = access
        self._rank = rank
        self._held: list[_core.Owner | None] = []

    def __enter__(self) -> Any:
        value, held = self._context._native.acquire(self._access.handles[0], self._access.mode, self._rank)
        self._held.append(held)
        if held is not None:
            self._context._acquired.add(held)
        return value

    def __exit__(self, *exception: object) -> None:
        if (held := self._held.pop()) is not None:
            self._context._acquired.discard(held)
            held.release()


class Recording:
    """One round of a loop, which ``record`` has kept for ``replay``. It keeps the round's handles alive."""

    __module__ = "sidus"

    def __init__(self, core: _core.Owner) -> None:
        """Wrap what the engine has made."""
        self._native = core


class Context:
    """The calls that a ``Runtime`` and a ``Cluster`` share. In a cluster, every rank makes them alike."""

    _is_distributed: ClassVar[bool]
    _native: _core.Context
    _local: _core.Runtime
    _acquired: set[_core.Owner]

    def partition(self, whole: Handle, *pieces: int | Sequence[int]) -> Partition:
        """Cut an array's handle into pieces, without copying or waiting: ``rt.partition(a, 4, 4)``.

        For each axis in turn, give a number of nearly equal pieces, or the length of each piece. Axes that
        are left off the end stay whole.
        """
        if not 1 <= len(pieces) <= len(whole.shape):
            raise ValueError(
                f'"{whole.name}" has {len(whole.shape)} axes, and was given {len(pieces)} to cut'
            )
        if whole._context is not self:
            raise Error(f'"{whole.name}" can be partitioned only where it was made')
        rest = (1,) * (len(whole.shape) - len(pieces))
        return Partition(whole, [_lengths(*each) for each in zip(whole.shape, pieces + rest, strict=True)])

    def acquire(self, access: Access) -> Acquisition:
        """Take an access's turn among the tasks: ``with rt.acquire(read(x)) as array:``.

        The block gets what a CPU body would, and later tasks that conflict with it wait until it ends.
        """
        return Acquisition(self, access)

    def copy(self, to: Handle, source: Handle) -> None:
        """Give one array the value of another of the same shape, type and order. It does not wait."""
        kinds = [(each.shape, each.dtype, each._data.format.axes) for each in (to, source)]
        if kinds[0] != kinds[1] or to.dtype is None:
            raise ValueError(f"a copy needs arrays of one shape, type and order, not {to!r} and {source!r}")
        self._native.copy(to._data, source._data)

    def discard(self, handle: Handle) -> None:
        """Drop a value, so that it is never copied again. It does not wait."""
        self._native.discard(handle._data)

    def record(self, submit_round: Callable[[], object]) -> Recording:
        """Keep what a function submits as one round of a loop, and run none of it.

        Each round calls the same bodies with the same ``args``, so what changes must live in handles.
        """
        return Recording(self._native.record(submit_round))

    def replay(
        self, recording: Recording, rounds: int = 1, *, until: Handle | None = None, every: int = 1
    ) -> int:
        """Have the effect of submitting a round so many times, without its cost in Python.

        With ``until``, look at that handle after ``every`` rounds, and stop early if its value is true.
        Return the number of rounds.
        """
        if rounds < 0 or every < 1:
            raise ValueError(f"a replay cannot have {rounds} rounds with a look after every {every}")
        done = 0
        while done < rounds:
            stretch = rounds if until is None else min(every, rounds - done)
            self._native.replay(recording._native, stretch)
            done += stretch
            if until is not None and until.get():
                break
        return done

    def wait(self) -> None:
        """Wait for all tasks, bring borrowed arrays up to date, and raise the first ``TaskError`` if any.

        In a cluster it is collective, and raises the same error on every rank.
        """
        self._native.wait()

    def close(self) -> None:
        """Wait for all tasks and end, as leaving a ``with`` block or the interpreter does."""
        self._finish(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        is_success = isinstance(error, SystemExit) and not error.code
        self._finish(None if is_success else error)

    def _finish(self, error: BaseException | None) -> None:
        """Close, while ``error`` leaves the program if there is one."""
        raise NotImplementedError

    def _release_acquired(self) -> None:
        while self._acquired:
            self._acquired.pop().release()

    def _give_up_tasks(self) -> bool:
        """Cancel what has not started, after Ctrl-C. Return False if a body is slow to end."""
        self._local.cancel()
        try:
            self._local.drain(1.0)
        except TimeoutError:
            return False
        return True

    def _make_empty(self, name: str, shape: Shape, dtype: DTypeLike, order: Order) -> Handle:
        extents = as_shape(shape)
        format = owned_format(len(extents), dtype, order)
        return self._create(name, format, by_dimension(extents, format.axes, 1))

    def _make_with_axes(
        self, name: str, shape: Sequence[int], dtype: np.dtype[Any], axes: list[int]
    ) -> Handle:
        format = _core.Format(dtype, dtype.itemsize, axes, None, False)
        return self._create(name, format, by_dimension(shape, axes, 1))

    def _make_borrower(self, name: str, array: NDArray[Any], *, holds_copies: bool = False) -> Handle:
        if not isinstance(array, np.ndarray) or isinstance(array, np.ma.MaskedArray):
            raise TypeError(f'"{name}" can borrow a plain NumPy array, but not a {type(array).__name__}')
        axes, strides = borrowed_layout(name, array)
        if holds_copies:
            return self._make_with_axes(name, array.shape, array.dtype, axes)
        extents = by_dimension(array.shape, axes, 1)
        format = _core.Format(array.dtype, array.itemsize, axes, array, not array.flags.writeable)
        return self._create(name, format, extents, array.ctypes.data, strides)

    def _make_value(self, name: str, initial: object, *, travels: bool) -> Handle:
        cell = Cell(travels)
        cell.store(initial)
        return self._create(name, cell.format(), ())

    def _create(
        self,
        name: str,
        format: _core.Format,
        extents: Sequence[int],
        address: int = 0,
        strides: Sequence[int] = (),
    ) -> Handle:
        return Handle(self, self._local.create(self._native, name, format, extents, address, strides))


def task_options(
    after: Earlier | None, rank: int | None, cores: int | None, *, has_future: bool = False
) -> _core.Options:
    """Gather the parts that most tasks leave out."""
    listed = () if after is None else after if isinstance(after, Iterable) else (after,)
    tasks = [each.task if isinstance(each, Future) else each for each in listed]
    if not all(isinstance(each, _core.Task) for each in tasks):
        raise TypeError(f"after= takes tasks and futures, not {after!r}")
    return _core.make_options(tasks, rank, cores, has_future)


def require_python_body(name: str, body: object) -> None:
    """Refuse a body that cannot return a value."""
    if isinstance(resolve_body(body), _core.Compiled):
        raise TypeError(
            f'"{name}" has a compiled body, which returns no value; submit it, and write a handle'
        )


def attach(error: BaseException, failure: TaskError) -> None:
    """Tell of a task's failure without hiding the exception that is already on its way."""
    if str(failure) != str(error):
        error.add_note(f"A task had failed too: {failure}")


def _lengths(extent: int, pieces: int | Sequence[int]) -> list[int]:
    if isinstance(pieces, Iterable):
        lengths = [operator.index(each) for each in pieces]
        if not lengths or min(lengths) < 0 or sum(lengths) != extent:
            raise ValueError(f"pieces of the lengths {lengths} do not make an axis of {extent}")
        return lengths
    if not 1 <= operator.index(pieces) <= max(extent, 1):
        raise ValueError(f"an axis of {extent} cannot be cut into {pieces} pieces")
    return [extent // pieces + (index < extent % pieces) for index in range(pieces)]
