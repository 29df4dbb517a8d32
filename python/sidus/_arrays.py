"""Arrays in tiles, which the ranks of a cluster share."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sidus import _core
from sidus._handles import READ, WRITE, Handle
from sidus._layout import Order, Shape, as_shape, by_dimension, owned_format, position_in

if TYPE_CHECKING:
    from sidus._cluster import Cluster

Boundary = Literal["periodic", "constant", "nearest", "mirror"]
Owners = Literal["blocked", "cyclic"] | Callable[..., int]

# In the order of the engine's enumerations.
_BOUNDARIES = ("periodic", "constant", "nearest", "mirror")
_ELEMENT_CLASSES = {"b": 1, "i": 2, "u": 3, "f": 4, "c": 5}


def element_class(dtype: np.dtype[Any]) -> int:
    """Say what kind of number an element is, or 0 if files are to hold it as bytes."""
    return _ELEMENT_CLASSES.get(dtype.kind, 0) if dtype.isnative else 0


class Array:
    """An array in tiles, which ``Cluster.array`` makes. ``a[i, j]`` is the handle of a tile.

    A tile costs nothing until it is named, and takes memory only on the ranks that use it. The last tile
    along an axis may be smaller.

    Attributes:
        name: What errors, traces and checkpoints call it.
        shape: The extent of each axis.
        tile: The shape of a whole tile.
        tiles: How many tiles lie along each axis.
        dtype: The type of its elements.
    """

    __module__ = "sidus"

    def __init__(
        self, cluster: Cluster, name: str, shape: Sequence[int], tile: Sequence[int], core: _core.Array
    ) -> None:
        """Wrap what the engine has made."""
        assert core.format.dtype is not None
        self.name = name
        self.shape = tuple(shape)
        self.tile = tuple(tile)
        self.tiles = _count_tiles(shape, tile)
        self.dtype = core.format.dtype
        self._cluster = cluster
        self._native = core
        self._handles: dict[object, Handle] = {}

    def __repr__(self) -> str:
        return f"<sidus.Array {self.name!r}: {self.shape} of {self.dtype} in tiles of {self.tile}>"

    def __getitem__(self, index: int | tuple[int, ...]) -> Handle:
        """Return the handle of a tile's own cells."""
        try:
            return self._handles[index]
        except (KeyError, TypeError):
            handle = Handle(self._cluster, self._native.tile(self._cluster._native, self._position(index)))
        return self._handles.setdefault(index, handle)

    def __iter__(self) -> Iterator[Handle]:
        """Go through the handles of all tiles, with the last axis counting fastest."""
        return (self[position] for position in np.ndindex(self.tiles))

    def box(self, *index: int) -> tuple[slice, ...]:
        """Return where a tile lies in the whole."""
        position = position_in(self.tiles, index)
        return tuple(
            slice(i * length, min((i + 1) * length, extent))
            for i, length, extent in zip(position, self.tile, self.shape, strict=True)
        )

    def with_ghosts(self) -> Ghosted:
        """Name the array with its ghost cells, for ``read`` in ``Cluster.for_each``."""
        return Ghosted(self)

    def redistribute(self, owners: Owners) -> None:
        """Give the tiles new owners. Every rank calls it, and it does not wait."""
        rule = owner_rule(owners, self.tiles, self._native.format.axes, self._cluster.size)
        self._native.redistribute(self._cluster._native, rule)

    def set(self, values: ArrayLike) -> None:
        """Fill the array from a number, or from a whole array that every rank has. It does not wait."""
        whole = np.broadcast_to(np.array(values, self.dtype), self.shape)
        every_tile = ArrayAccess(self, WRITE, has_ghosts=False)
        self._cluster.for_each("set", every_tile, tile_box, cpu=lambda tile, box: np.copyto(tile, whole[box]))

    def get(self) -> NDArray[Any]:
        """Return a copy of the whole array on every rank. It is collective, and waits for the values."""
        whole = np.empty(self.shape, self.dtype, order="C" if self._native.format.axes[-1] == 0 else "F")
        for position in np.ndindex(self.tiles):
            with self._cluster.acquire(_core.access_to(self[position]._data, READ)) as tile:
                whole[self.box(*position)] = tile
        return whole

    def _position(self, index: Shape) -> list[int]:
        return by_dimension(position_in(self.tiles, index), self._native.format.axes, 0)


class Ghosted(NamedTuple):
    """An array whose tiles a body gets with their ghost cells around them."""

    array: Array


class ArrayAccess(NamedTuple):
    """What each task of ``Cluster.for_each`` does to its tile of an array."""

    array: Array
    mode: int
    has_ghosts: bool


class TileBox(enum.Enum):
    """The type of ``tile_box``."""

    tile_box = enum.auto()


tile_box = TileBox.tile_box
"""Among the accesses of ``Cluster.for_each``, gives the body its tile's place in the whole, as slices."""


def create_array(
    cluster: Cluster,
    name: str,
    shape: Shape,
    tile: Shape,
    dtype: DTypeLike,
    order: Order,
    ghosts: int | Sequence[int],
    boundary: Boundary | Sequence[Boundary],
    corners: bool,
    constant: object,
    owners: Owners,
) -> Array:
    """Check the arguments of ``Cluster.array``, and put them in the engine's order."""
    extents = as_shape(shape)
    lengths = as_shape(_for_each_axis("tile", tile, extents))
    if not extents or 0 in lengths:
        raise ValueError(f'"{name}" needs an axis, and tiles that are not empty')
    boundaries = _for_each_axis("boundary", boundary, extents)
    if not set(boundaries) <= set(_BOUNDARIES):
        raise ValueError(f"a boundary is one of {_BOUNDARIES}, not {boundary!r}")
    format = owned_format(len(extents), dtype, order)
    assert format.dtype is not None
    description = _core.describe_array(
        format,
        element_class(format.dtype),
        by_dimension(extents, format.axes, 0),
        by_dimension(lengths, format.axes, 0),
        by_dimension(as_shape(_for_each_axis("ghosts", ghosts, extents)), format.axes, 0),
        by_dimension([_BOUNDARIES.index(each) for each in boundaries], format.axes, 0),
        corners,
        b"" if constant is None else np.array(constant, format.dtype).reshape(()).tobytes(),
    )
    rule = owner_rule(owners, _count_tiles(extents, lengths), format.axes, cluster.size)
    return Array(
        cluster, name, extents, lengths, _core.create_array(cluster._native, name, format, description, rule)
    )


def owner_rule(owners: Owners, tiles: Sequence[int], axes: Sequence[int], ranks: int) -> _core.Owners:
    """Ask a program's function about every tile now, so that the engine need not call Python."""
    if not callable(owners):
        if owners not in ("blocked", "cyclic"):
            raise ValueError(
                f'owners are "blocked", "cyclic" or a function of a tile\'s indices, not {owners!r}'
            )
        return _core.owners_on_grid(owners == "cyclic")
    counts = by_dimension(tiles, axes, 0)
    # The engine's first dimension counts fastest.
    table = [int(owners(*(reverse[-1 - d] for d in axes))) for reverse in np.ndindex(*reversed(counts))]
    if strangers := [each for each in table if not 0 <= each < ranks]:
        raise ValueError(f"a tile's owner is rank {strangers[0]}, but the ranks are 0 to {ranks - 1}")
    return _core.owners_in_table(counts, table)


def _count_tiles(shape: Sequence[int], tile: Sequence[int]) -> tuple[int, ...]:
    return tuple(-(-extent // length) for extent, length in zip(shape, tile, strict=True))


def _for_each_axis(what: str, given: Any, extents: Sequence[int]) -> list[Any]:
    listed = [given] * len(extents) if np.ndim(given) == 0 else list(given)
    if len(listed) != len(extents):
        raise ValueError(f"{what} takes one value, or one for each of the {len(extents)} axes, not {given!r}")
    return listed
