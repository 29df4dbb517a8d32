"""The runtimes of all ranks as one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sidus import _core
from sidus._arrays import Array, Boundary, Owners, TileBox, create_array
from sidus._checkpoints import Datasets, Path, Stored
from sidus._context import Acquisition, Body, Context, Earlier, require_python_body, task_options
from sidus._errors import Error
from sidus._handles import Box, Cell, Future, Handle
from sidus._layout import Order, Shape
from sidus._loops import submit_for_each_tile
from sidus._modes import Access
from sidus._runtime import Runtime

T = TypeVar("T")


class Communicator(Protocol):
    """What Sidus needs of mpi4py's ``MPI.Comm``."""

    def py2f(self) -> int:
        """Return the Fortran handle."""


class Cluster(Context):
    """Joins the runtimes of a communicator's ranks.

    Every rank makes the same handles and submits the same tasks, in the same order. A task runs on the owner
    of the data that it writes, and Sidus sends that rank the values that it lacks.
    """

    __module__ = "sidus"
    _is_distributed = True
    _native: _core.Cluster

    def __init__(self, runtime: Runtime, communicator: Communicator | None = None) -> None:
        """Join the others, which is collective.

        The communicator is one of mpi4py's. Without one, it is the whole job, and Sidus starts MPI if need
        be.
        """
        if not hasattr(_core, "Cluster"):
            raise Error("this Sidus was built without MPI")
        if not isinstance(runtime, Runtime):
            raise TypeError(f"a cluster joins a sidus.Runtime, not {runtime!r}")
        if communicator is not None and not hasattr(communicator, "Get_rank"):
            raise TypeError(f"a cluster takes a communicator of mpi4py's, not {communicator!r}")
        self._runtime = runtime
        self._local = runtime._native
        self._acquired = runtime._acquired
        self._native = _core.Cluster(self._local, None if communicator is None else communicator.py2f())
        runtime._clusters.append(self)

    @property
    def rank(self) -> int:
        """This process's rank in the communicator."""
        return self._native.rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._native.size

    def borrow(self, name: str, array: NDArray[Any], *, owner: int | None) -> Handle:
        """Make a handle over the memory of the owner's array, as ``Runtime.borrow`` does.

        Other ranks give an array of the same shape, type and order, which Sidus leaves alone. With no owner,
        each rank keeps a value of its own that never travels.
        """
        holds_copies = owner not in (None, self.rank)
        handle = self._make_borrower(name, array, holds_copies=holds_copies)
        if owner is not None and not array.flags.writeable:
            raise ValueError(f'"{name}" is read-only, so it cannot have an owner; borrow a copy')
        return self._distribute(handle, owner)

    def empty(
        self,
        name: str,
        shape: Shape = (),
        dtype: DTypeLike = np.float64,
        *,
        order: Order = "C",
        owner: int | None,
    ) -> Handle:
        """Make an array's handle, which has no value until a task writes it."""
        return self._distribute(self._make_empty(name, shape, dtype, order), owner)

    def value(self, name: str, initial: object = None, *, owner: int | None) -> Handle:
        """Make a handle for a Python object, which travels by pickle. The owner's ``initial`` counts."""
        return self._distribute(self._make_value(name, initial, travels=owner is not None), owner)

    def array(
        self,
        name: str,
        shape: Shape,
        *,
        tile: Shape,
        dtype: DTypeLike = np.float64,
        order: Order = "C",
        owners: Owners = "blocked",
        ghosts: int | Sequence[int] = 0,
        boundary: Boundary | Sequence[Boundary] = "periodic",
        constant: object = None,
        corners: bool = False,
    ) -> Array:
        """Make an array in tiles, which has no value until tasks write it.

        Args:
            name: What errors and traces call it.
            shape: The extent of each axis.
            tile: The shape of a tile, or one length for all axes.
            dtype: The type of its elements.
            order: That of each tile's elements.
            owners: "blocked" gives each rank one box of tiles, which suits stencils. "cyclic" deals them out
                over a grid of ranks, which suits factorisations. A function gives the rank for a tile's
                indices.
            ghosts: How many of its neighbours' cells a tile has on each side, for all axes or for each.
            boundary: What the ghosts beyond the array's ends hold, for all axes or for each.
            constant: The value of a "constant" boundary, by default 0.
            corners: Whether the ghosts that touch a tile only diagonally have values too.
        """
        return create_array(
            self, name, shape, tile, dtype, order, ghosts, boundary, corners, constant, owners
        )

    def array_like(self, name: str, like: Array) -> Array:
        """Make an array with the shape, tiles, type, ghosts and owners of another."""
        return Array(self, name, like.shape, like.tile, like._native.like(self._native, name))

    def for_each(
        self,
        name: str,
        *accesses: Access | TileBox,
        cpu: Body | None = None,
        cuda: Body | None = None,
        args: Sequence[object] = (),
        priority: int = 0,
    ) -> None:
        """Submit a task for each of this rank's tiles, of arrays that have the same tiles and owners.

        For an array, the body gets one tile. ``read(u.with_ghosts())`` gives a copy of it with fresh ghosts
        around, and ``tile_box`` its place in the whole. Handles may be read, or reduced into.
        """
        submit_for_each_tile(self, name, accesses, cpu, cuda, tuple(args), priority)

    def acquire(self, access: Access, *, rank: int | None = None) -> Acquisition:
        """Do as ``Runtime.acquire``. Every rank calls it.

        Without a rank it only reads, and every rank gets the value. With one, that rank may write too, and
        the others get None at once.
        """
        return Acquisition(self, access, rank)

    def save(self, path: Path, datasets: Mapping[str, Stored]) -> _core.Task:
        """Write arrays, handles and numbers to one HDF5 file, as they are at this point among the tasks.

        It does not wait. The task ends when the whole file is on the disk; until then, an earlier file of
        that name stays as it was.
        """
        wanted = Datasets(self._native, path, datasets, loads=False)
        return _core.save(self._native, wanted.path, wanted.erased)

    def load(self, path: Path, datasets: Mapping[str, Stored]) -> dict[str, Any]:
        """Fill arrays and handles from a file that ``save`` wrote on any number of ranks, and wait for them.

        A number among the datasets only gives a type, and the result has the file's number under its name.
        """
        wanted = Datasets(self._native, path, datasets, loads=True)
        _core.load(self._native, wanted.path, wanted.erased)
        return {name: number.item() for name, number in wanted.numbers.items()}

    def migrate(self, handle: Handle, owner: int) -> None:
        """Give a handle another owner. It does not wait."""
        self._native.migrate(handle._data, owner)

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
        rank: int | None = None,
    ) -> _core.Task:
        """Do as ``Runtime.submit``, with this cluster's handles. ``rank`` chooses where the task runs.

        Bodies and ``args`` do not travel: the rank that runs the task uses its own.
        """
        is_plain = after is None and cores is None and rank is None
        options = None if is_plain else task_options(after, rank, cores)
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
        rank: int | None = None,
    ) -> Future[T]:
        """Do as ``submit``, and return a future for what the body returns, which travels by pickle."""
        require_python_body(name, cpu)

        def produce(result: Box[T], *given: object) -> None:
            result.value = cpu(*given)

        format = Cell(travels=True).format()
        every_access = (_core.result_access(format), *accesses)
        options = task_options(after, rank, cores)
        task, data = self._native.spawn(format, name, every_access, produce, tuple(args), priority, options)
        return Future(task, format, Handle(self, data))

    def _distribute(self, handle: Handle, owner: int | None) -> Handle:
        self._native.distribute(handle._data, owner)
        return handle

    def _finish(self, error: BaseException | None) -> None:
        if self._native.is_open:
            self._local.require_may_wait()
            self._release_acquired()
            if error is None and not self._native.is_out_of_step:
                try:
                    self.wait()
                except BaseException as later:
                    self._finish(later)
                    raise
            # Other ranks must hear that this one is leaving, however long its bodies take.
            if isinstance(error, KeyboardInterrupt) and not self._give_up_tasks() and self.size == 1:
                return
            self._native.close(error is not None)
        if self in self._runtime._clusters:
            self._runtime._clusters.remove(self)
