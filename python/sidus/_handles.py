"""Data that tasks name."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from sidus import _core
from sidus._errors import Error
from sidus._layout import Shape, by_dimension, position_in, tile_number

if TYPE_CHECKING:
    from sidus._context import Context

T = TypeVar("T")

# The engine's modes.
READ, WRITE, READ_WRITE, COMMUTE, REDUCE = 1, 2, 3, 7, 8


class Box(Generic[T]):
    """What a body gets for an object that it writes. The task leaves whatever ``value`` ends up as."""

    __module__ = "sidus"
    __slots__ = ("value",)

    def __init__(self, value: T) -> None:
        """Hold the old value, or None under ``write``."""
        self.value = value


class Cell(_core.Pickle):
    """Holds the value of an object's handle, or of a future. Only another rank's messages are unpickled."""

    def __init__(self, travels: bool) -> None:
        super().__init__()
        self._travels = travels
        self.store(None)

    def load(self) -> Any:
        if self.is_new:
            self._value = pickle.loads(self.pickled)
            self.is_new = False
        return self._value

    def open(self, reads: bool) -> Box[Any]:
        return Box(self.load() if reads else None)

    def store(self, value: object) -> None:
        if self._travels:
            self.pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self._value = value
        self.is_new = False

    def format(self) -> _core.Format:
        return _core.Format(None, 0, (), self, False)


class Handle:
    """An array or an object that tasks name. A runtime or a cluster makes it, and dropping it never waits."""

    __module__ = "sidus"
    __slots__ = ("_accesses", "_context", "_data")

    def __init__(self, context: Context, data: _core.Data) -> None:
        """Wrap what the engine has made."""
        self._context = context
        self._data = data
        # By mode. Making one anew would be a good part of the cost of a task.
        self._accesses: list[_core.Access | None] = [None] * (READ_WRITE + 1)

    def __repr__(self) -> str:
        contents = "an object" if self.dtype is None else f"{self.shape} of {self.dtype}"
        return f"<sidus.Handle {self.name!r}: {contents}>"

    @property
    def name(self) -> str:
        """The name by which errors and traces know it."""
        return self._data.name

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's shape, or ``()`` for an object."""
        return tuple(self._data.shape)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The type of the array's elements, or None for an object."""
        return self._data.format.dtype

    @property
    def owner(self) -> int | None:
        """The rank that keeps the value, or None if every rank has its own."""
        rank = _core.owner_of(self._data) if self._context._is_distributed else -1
        return rank if rank >= 0 else None

    def get(self) -> Any:
        """Wait for the value, and return the object or a copy of the array. In a cluster it is collective."""
        with self._context.acquire(_core.access_to(self._data, READ)) as value:
            return value if self.dtype is None else value.copy(order="K")

    def wait(self) -> None:
        """Wait for the tasks so far on a runtime's handle, and bring the array that it borrows up to date."""
        if self._context._is_distributed:
            raise Error(f'"{self.name}" is distributed; use its get(), or the wait() of its cluster')
        self._data.wait()


class Future(Generic[T]):
    """What a task's body will return. Give it to other tasks with ``read``."""

    __module__ = "sidus"
    __slots__ = ("_format", "_handle", "task")

    def __init__(self, task: _core.Task, format: _core.Format, handle: Handle | None = None) -> None:
        """Wrap a task that fills the format's cell. Across ranks, a handle carries the value."""
        self.task = task
        self._format = format
        self._handle = handle

    def done(self) -> bool:
        """Return whether the task has ended, well or not. On a rank that does not run it, it has."""
        return self.task.done()

    def cancel(self) -> None:
        """Skip the task unless it has started."""
        self.task.cancel()

    def result(self) -> T:
        """Wait for the value, or raise the task's ``TaskError``.

        In a cluster it is collective. A CPU body may wait for the futures that it has spawned itself.
        """
        value: T
        if self._handle is not None:
            value = self._handle.get()
        else:
            self.task.wait()
            value = self._format.memory.load()
        return value


class Partition:
    """A handle seen as a grid of pieces, each a handle: ``pieces[i, j]``.

    Tasks may name the whole, or pieces of any of its partitions, at any time.
    """

    __module__ = "sidus"

    def __init__(self, whole: Handle, lengths: Sequence[Sequence[int]]) -> None:
        """Cut each axis into pieces of these lengths."""
        context = whole._context
        axes = whole._data.format.axes
        cuts = by_dimension(lengths, axes, [1])
        children = context._native.partition(whole._data, cuts)
        counts = [len(each) for each in cuts]
        self._starts = [[0, *itertools.accumulate(each)] for each in lengths]
        self._pieces = {
            position: Handle(context, children[tile_number(counts, by_dimension(position, axes, 0))])
            for position in np.ndindex(self.shape)
        }

    @property
    def shape(self) -> tuple[int, ...]:
        """How many pieces lie along each axis."""
        return tuple(len(each) - 1 for each in self._starts)

    def box(self, *index: int) -> tuple[slice, ...]:
        """Return where a piece lies in the whole."""
        position = self._position(index)
        return tuple(
            slice(starts[i], starts[i + 1]) for starts, i in zip(self._starts, position, strict=True)
        )

    def __getitem__(self, index: Shape) -> Handle:
        """Return a piece. Indices that are left off the end are 0, if those axes are whole."""
        return self._pieces[self._position(index)]

    def __iter__(self) -> Iterator[Handle]:
        """Go through the pieces, with the last axis counting fastest."""
        return iter(self._pieces.values())

    def __len__(self) -> int:
        """Count the pieces."""
        return len(self._pieces)

    def _position(self, index: Shape) -> tuple[int, ...]:
        listed = list(index) if isinstance(index, Sequence) else [index]
        rest = self.shape[len(listed) :]
        return position_in(self.shape, listed + [0] * len(rest) if set(rest) == {1} else listed)
