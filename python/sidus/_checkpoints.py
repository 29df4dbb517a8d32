"""Checkpoints in HDF5. They hold numbers and bytes, and never a pickle."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidus import _core
from sidus._arrays import Array, element_class
from sidus._errors import Error
from sidus._handles import Handle

Path = str | bytes | os.PathLike[str]
Stored = Array | Handle | complex | np.generic


class Datasets:
    """What a file holds, or is to fill. Numbers are copied into arrays of their own."""

    def __init__(
        self, cluster: _core.Cluster, path: Path, named: Mapping[str, Stored], *, loads: bool
    ) -> None:
        if not hasattr(_core, "save"):
            raise Error("this Sidus was built without HDF5")
        self.path = os.fsencode(path)
        if b"\0" in self.path:
            raise ValueError(f"{path!r} has a null character")
        self.numbers: dict[str, NDArray[Any]] = {}
        self.erased = [self._erase(cluster, name, each, loads) for name, each in named.items()]

    def _erase(self, cluster: _core.Cluster, name: str, source: Stored, loads: bool) -> _core.Dataset:
        if isinstance(source, Array):
            return _core.array_dataset(_name_in_file(name, source._native.format), source._native)
        if isinstance(source, Handle) and source.dtype is not None:
            stored = _name_in_file(name, source._data.format)
            return _core.handle_dataset(cluster, stored, source._data, element_class(source.dtype), loads)
        if not isinstance(source, (int, float, complex, np.number, np.bool_)):
            raise TypeError(
                f'"{name}" is {source!r}, but a checkpoint holds arrays and numbers, and no pickles'
            )
        number = self.numbers[name] = np.array(source)
        if element_class(number.dtype) == 0:
            raise OverflowError(f'"{name}" has more than 64 bits')
        return _core.number_dataset(name, number.ctypes.data, element_class(number.dtype), number.itemsize)


def _name_in_file(name: str, format: _core.Format) -> str:
    """Tell the order of an array's axes in its name, or a square one could come back transposed."""
    rank = len(format.axes)
    if format.axes == list(reversed(range(rank))):
        return name
    return f"{name}.T" if format.axes == list(range(rank)) else f"{name}.axes{format.axes}"
