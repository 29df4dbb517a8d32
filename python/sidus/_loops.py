"""Turns ``Cluster.for_each`` into a task for each of this rank's tiles."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from sidus import _core
from sidus._arrays import ArrayAccess, TileBox, tile_box
from sidus._compiled import resolve_body
from sidus._context import Body, task_options
from sidus._handles import READ, REDUCE, Box, Handle
from sidus._modes import Access, read, write

if TYPE_CHECKING:
    from sidus._cluster import Cluster


def submit_for_each_tile(
    world: Cluster,
    name: str,
    given: Sequence[Access | TileBox],
    cpu: Body | None,
    cuda: Body | None,
    args: tuple[object, ...],
    priority: int,
) -> None:
    """Do what ``Cluster.for_each`` describes."""
    accesses = [each for each in given if each is not tile_box]
    arrays = [each for each in accesses if isinstance(each, ArrayAccess)]
    if not arrays:
        raise TypeError(f'"{name}" was given no array, so it has no tiles to go through')
    for each in accesses:
        if not isinstance(each, ArrayAccess) and not _may_be_shared(each):
            raise TypeError(f'besides its arrays, "{name}" may only read or reduce handles, and not {each!r}')
    box_at = [index for index, each in enumerate(given) if each is tile_box]
    bodies = [None if each is None else resolve_body(each) for each in (cpu, cuda)]
    if box_at and any(isinstance(each, _core.Compiled) for each in bodies):
        raise TypeError(f'"{name}" has a compiled body, which cannot take tile_box')
    shared = [None if isinstance(each, ArrayAccess) else _share(world, each) for each in accesses]
    axes = arrays[0].array._native.format.axes
    if any(each.array._native.format.axes != axes for each in arrays):
        raise ValueError(f'the arrays of "{name}" must all have one order')
    # A task that writes a tile runs on its owner anyway.
    options = task_options(None, world.rank, None) if all(each.mode == READ for each in arrays) else None

    def submit_tile(first: list[int], extents: list[int], tiles: list[_core.Data]) -> None:
        own = (_core.access_to(tile, each.mode) for tile, each in zip(tiles, arrays, strict=True))
        parts = tuple(each or next(own) for each in shared)
        on_cpu, on_cuda = bodies
        if box_at:
            box = tuple(slice(first[d], first[d] + extents[d]) for d in axes)
            on_cpu, on_cuda = (_with_box(each, box, box_at) for each in bodies)
        world._native.submit(name, parts, on_cpu, on_cuda, args, priority, options)

    uses = [(each.array._native, each.mode, each.has_ghosts) for each in arrays]
    _core.visit_tiles(world._native, name, uses, cuda is not None, submit_tile)


def _may_be_shared(access: object) -> bool:
    return isinstance(access, _core.Access) and (access.mode in (READ, REDUCE) or not access.handles)


def _share(world: Cluster, access: _core.Access) -> Access:
    """Return an access that this rank's tasks may name without the other ranks' knowledge."""
    if access.mode == REDUCE:
        world._native.open_reduction(access)
    if access.mode != READ or not access.handles:
        return access
    replicas = [_replica_of(world, Handle(world, each)) for each in access.handles]
    return read(replicas if access.is_list else replicas[0])


def _replica_of(world: Cluster, handle: Handle) -> Handle:
    if handle.owner is None:
        return handle
    if handle.dtype is None:
        replica = world.value(handle.name, owner=None)
        world.submit("share", read(handle), write(replica), cpu=_fill_box)
    else:
        replica = world._make_with_axes(handle.name, handle.shape, handle.dtype, handle._data.format.axes)
        world._distribute(replica, None)
        world.copy(replica, handle)
    return replica


def _fill_box(value: object, box: Box[object]) -> None:
    # A later task may change the original in place while the loop's tasks still read this.
    box.value = copy.deepcopy(value)


def _with_box(body: Any, box: tuple[slice, ...], positions: Sequence[int]) -> Callable[..., object] | None:
    def call(*given: object) -> object:
        arguments = list(given)
        for position in positions:
            arguments.insert(position, box)
        return body(*arguments)

    return None if body is None else call
