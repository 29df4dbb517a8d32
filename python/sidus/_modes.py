"""What a task does to its data."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sidus import _core
from sidus._arrays import Array, ArrayAccess, Ghosted
from sidus._handles import COMMUTE, READ, READ_WRITE, REDUCE, WRITE, Future, Handle
from sidus._layout import Order, Shape, as_shape, by_dimension, owned_format

Access = _core.Access | ArrayAccess


def read(data: Handle | Future[Any] | Array | Ghosted | Iterable[Handle] | Iterable[Future[Any]]) -> Access:
    """Have a task read the data. Readers run together.

    The body gets a read-only array, or the object itself, or a list of those for several handles or futures.
    """
    return (type(data) is Handle and data._accesses[READ]) or _access(data, READ)


def write(data: Handle | Array | Iterable[Handle]) -> Access:
    """Have a task set every element without looking at the old value, which is not fetched.

    For an object, the body gets a ``Box`` to fill.
    """
    return (type(data) is Handle and data._accesses[WRITE]) or _access(data, WRITE)


def read_write(data: Handle | Array | Iterable[Handle]) -> Access:
    """Have a task update the data. For an object, the body gets a ``Box`` that holds it."""
    return (type(data) is Handle and data._accesses[READ_WRITE]) or _access(data, READ_WRITE)


def commute(data: Handle | Iterable[Handle]) -> Access:
    """Have a task update the data. Consecutive such tasks run one at a time, in any order."""
    return _access(data, COMMUTE)


def scratch(shape: Shape, dtype: DTypeLike = np.float64, *, order: Order = "C") -> Access:
    """Give the body an uninitialised array, which is its own until it returns."""
    extents = as_shape(shape)
    format = owned_format(len(extents), dtype, order)
    return _core.scratch_access(format, by_dimension(extents, format.axes, 1))


class Reduction:
    """How contributions are combined: ``Reduction(np.add)``.

    Tasks run together only if they name the same ``Reduction`` object, so make it once.
    """

    __module__ = "sidus"

    def __init__(
        self, combine: Callable[..., Any], identity: Any = None, *, fixed_order: bool = False
    ) -> None:
        """Define a reduction.

        Args:
            combine: A ufunc, or a function of two arrays that returns a third. It is associative and
                commutative.
            identity: The element that changes nothing. A ufunc usually knows its own.
            fixed_order: Whether the result is to have the same bits under any schedule, at the cost of a copy
                for each task.
        """
        if identity is None:
            identity = getattr(combine, "identity", None)
        if identity is None and combine not in (np.maximum, np.minimum):
            raise ValueError(f"{combine!r} has no identity of its own, so the reduction needs one")
        self._combine = combine
        self._identity = identity
        self._fixed_order = fixed_order
        self._rules: dict[tuple[object, ...], _core.Rule] = {}

    def _rule_for(self, handle: Handle) -> _core.Rule:
        dtype, axes = handle.dtype, handle._data.format.axes
        if dtype is None:
            raise TypeError(f'"{handle.name}" is an object, and only arrays can be reduced; use commute()')
        if (known := self._rules.get((dtype, *axes))) is not None:
            return known
        format = _core.Format(dtype, dtype.itemsize, axes, None, False)
        fold, standard = _fold_with(self._combine), _device_arithmetic(self._combine, dtype)
        made = _core.make_rule(format, self._identity_as(dtype), fold, standard, self._fixed_order)
        return self._rules.setdefault((dtype, *axes), made)

    def _identity_as(self, dtype: np.dtype[Any]) -> bytes:
        identity = self._identity
        if identity is None:
            if dtype.kind not in "biuf":
                raise TypeError(
                    f"{dtype} has no least and greatest value, so the reduction needs an identity"
                )
            ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
            identity = ((False, True) if dtype.kind == "b" else ends)[self._combine is np.minimum]
        elif self._combine is np.bitwise_and and identity == -1:
            identity = ~np.zeros((), dtype)
        element = np.empty((), dtype)
        element[...] = identity
        return element.tobytes()


def _device_arithmetic(combine: object, dtype: np.dtype[Any]) -> tuple[int, int] | None:
    """Name a reduction that devices fold by themselves, by its places in the engine's enumerations."""
    # NumPy's least and greatest of reals pass a NaN on, and the drivers' need not.
    functions: list[object] = [np.add, np.multiply, *([np.minimum, np.maximum] if dtype.kind != "f" else [])]
    numbers = [np.dtype(each) for each in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")]
    if combine not in functions or dtype not in numbers:
        return None
    return functions.index(combine), numbers.index(dtype)


def _fold_with(combine: Callable[..., Any]) -> Callable[[NDArray[Any], NDArray[Any]], None]:
    def fold(total: NDArray[Any], part: NDArray[Any]) -> None:
        if isinstance(combine, np.ufunc):
            combine(total, part, out=total)
        else:
            total[...] = combine(total, part)

    return fold


def reduce(data: Handle | Iterable[Handle], how: Reduction) -> Access:
    """Have a task contribute to a total.

    The body gets a private array, and combines its contribution into what that holds. The next other use of
    the handle finds all contributions folded into its old value, or into the identity if it had none.
    """
    if not isinstance(how, Reduction):
        raise TypeError(f"reduce() takes a sidus.Reduction, such as Reduction(np.add), not {how!r}")
    handles = [data] if isinstance(data, Handle) else _only_handles(_members(data))
    rules = [how._rule_for(each) for each in handles]
    return _core.access_to_all([each._data for each in handles], REDUCE, not isinstance(data, Handle), rules)


def _access(data: object, mode: int) -> Access:
    if type(data) is Handle and mode <= READ_WRITE:
        made = data._accesses[mode] = _core.access_to(data._data, mode)
        return made
    if isinstance(data, Array):
        return ArrayAccess(data, mode, has_ghosts=False)
    if isinstance(data, Ghosted) and mode == READ:
        return ArrayAccess(data.array, mode, has_ghosts=True)
    is_list = not isinstance(data, (Handle, Future))
    members: list[Any] = _members(data) if is_list else [data]
    if mode == READ:
        members = [each._handle or each if isinstance(each, Future) else each for each in members]
        if members and all(isinstance(each, Future) for each in members):
            return _core.future_access(
                [each.task for each in members], [each._format for each in members], is_list
            )
    return _core.access_to_all([each._data for each in _only_handles(members)], mode, is_list, ())


def _members(data: object) -> list[Any]:
    return list(data) if isinstance(data, Iterable) and not isinstance(data, (np.ndarray, str)) else [data]


def _only_handles(members: list[Any]) -> list[Handle]:
    for each in members:
        if not isinstance(each, Handle):
            advice = "; borrow() makes one of an array" if isinstance(each, np.ndarray) else ""
            raise TypeError(f"this mode takes handles, not a {type(each).__name__}{advice}")
    return members
