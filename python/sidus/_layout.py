"""Between NumPy's axes and the engine's dimensions, of which the first is contiguous."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sidus import _core

Shape = SupportsIndex | Sequence[SupportsIndex]
Order = Literal["C", "F"]
T = TypeVar("T")

MOST_AXES = 8


def as_shape(shape: Shape) -> tuple[int, ...]:
    """Return a shape as a tuple, or say what is wrong with it."""
    listed = shape if isinstance(shape, Sequence) else np.atleast_1d(np.asarray(shape)).tolist()
    extents = tuple(operator.index(each) for each in listed)
    if len(extents) > MOST_AXES:
        raise ValueError(f"an array has at most {MOST_AXES} axes, not {len(extents)}")
    if not all(0 <= each < 2**63 for each in extents):
        raise ValueError(f"{extents} has an extent that is negative or too large")
    return extents


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Return a type whose elements can travel as bytes."""
    known = np.dtype(dtype)
    if known.hasobject or known.itemsize == 0 or known.subdtype is not None:
        raise TypeError(f"the elements of an array cannot be {known!r}; put other objects in a value()")
    return known


def owned_format(rank: int, dtype: DTypeLike, order: Order) -> _core.Format:
    """Describe an array whose memory Sidus allocates."""
    if order not in ("C", "F"):
        raise ValueError(f'the order is "C" or "F", not {order!r}')
    known = as_dtype(dtype)
    axes = range(rank) if order == "F" else range(rank - 1, -1, -1)
    return _core.Format(known, known.itemsize, axes, None, False)


def by_dimension(by_axis: Sequence[T], axes: Sequence[int], filler: T) -> list[T]:
    """Put one value for each axis in the engine's order. ``filler`` is for a dimension that no axis has."""
    ordered = [filler] * (max(axes, default=-1) + 1)
    for value, dimension in zip(by_axis, axes, strict=True):
        ordered[dimension] = value
    return ordered


def borrowed_layout(name: str, array: NDArray[Any]) -> tuple[list[int], list[int]]:
    """Return the engine's dimension for each axis, and the stride of each dimension in elements."""
    size = as_dtype(array.dtype).itemsize
    shape = as_shape(array.shape)
    # The stride of an axis with one element means nothing.
    steps = [step for step, extent in zip(array.strides, shape, strict=True) if extent > 1 and array.size > 0]
    if any(step <= 0 or step % size != 0 for step in steps):
        raise ValueError(
            f'"{name}" has the strides {array.strides}, which are not all positive multiples of its '
            "element's size; borrow a copy"
        )
    if steps == sorted(steps, reverse=True):
        fastest_first = list(reversed(range(array.ndim)))
    elif steps == sorted(steps):
        fastest_first = list(range(array.ndim))
    else:
        fastest_first = sorted(range(array.ndim), key=lambda axis: array.strides[axis])
    # Elements with gaps between them get a first dimension of extent 1.
    strides = [1] if min(steps, default=size) != size else []
    axes = [0] * array.ndim
    span = 1
    for axis in fastest_first:
        axes[axis] = len(strides)
        strides.append(array.strides[axis] // size if shape[axis] > 1 and array.size > 0 else span)
        span = strides[-1] * max(shape[axis], 1)
    if len(strides) > MOST_AXES:
        raise ValueError(f'"{name}" has {MOST_AXES} axes, so its elements may have no gaps; borrow a copy')
    return axes, strides


def position_in(counts: Sequence[int], index: Shape) -> tuple[int, ...]:
    """Return an index into a grid of tiles, with negative numbers counted from the end."""
    listed = index if isinstance(index, Sequence) else (index,)
    if len(listed) != len(counts):
        raise IndexError(f"a tile has {len(counts)} indices here, not {len(listed)}")
    position = tuple(operator.index(each) for each in listed)
    if not all(-count <= each < count for each, count in zip(position, counts, strict=True)):
        raise IndexError(f"there is no tile {position} among {tuple(counts)}")
    return tuple(each % count for each, count in zip(position, counts, strict=True))


def tile_number(counts: Sequence[int], position: Sequence[int]) -> int:
    """Number a tile as the engine does. Both lists are by dimension."""
    number = 0
    for count, index in zip(reversed(counts), reversed(position), strict=True):
        number = number * count + index
    return number
