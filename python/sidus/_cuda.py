"""CUDA bodies: their arrays, and the stream on which CuPy and PyTorch work for them."""

import ctypes
import functools
import importlib
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sidus import _core
from sidus._errors import Error

_DLPACK_CUDA = 2
_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


class _Stream:
    """One of a device's streams, as the libraries that the program has imported know it."""

    def __init__(self, pointer: int) -> None:
        self.pointer = pointer
        self._selectors: dict[str, Callable[[], object]] = {}
        ordinal = ctypes.c_int()
        if status := ctypes.CDLL("libcuda.so.1").cuCtxGetDevice(ctypes.byref(ordinal)):
            raise Error(f"cuCtxGetDevice failed with status {status}")
        self.device = ordinal.value

    def __cuda_stream__(self) -> tuple[int, int]:
        return (0, self.pointer)

    def make_current(self) -> None:
        """Have the calling thread's work go to this stream."""
        for name, adopt in _LIBRARIES.items():
            if name in self._selectors:
                self._selectors[name]()
            elif sys.modules.get(name) is not None:
                self._selectors[name] = adopt(importlib.import_module(name), self)
                self._selectors[name]()

    def catch_up(self) -> None:
        """Do the same for a library that the body itself has imported."""
        if any(name not in self._selectors and name in sys.modules for name in _LIBRARIES):
            self.make_current()


def _adopt_in_cupy(cupy: Any, stream: _Stream) -> Callable[[], object]:
    is_recent = hasattr(cupy.cuda.Stream, "from_external")
    adopted = (
        cupy.cuda.Stream.from_external(stream) if is_recent else cupy.cuda.ExternalStream(stream.pointer)
    )
    select: Callable[[], object] = adopted.use
    return select


def _adopt_in_torch(torch: Any, stream: _Stream) -> Callable[[], object]:
    if not torch.cuda.is_available():
        return lambda: None
    return functools.partial(torch.cuda.set_stream, torch.cuda.ExternalStream(stream.pointer, stream.device))


_LIBRARIES = {"cupy": _adopt_in_cupy, "torch": _adopt_in_torch}


class _DeviceThread(threading.local):
    """The streams of one of Sidus's threads. Nothing else runs there, so nothing need be restored."""

    def __init__(self) -> None:
        self.streams: dict[int, _Stream] = {}
        self.current: _Stream | None = None


_thread = _DeviceThread()


def call_on_stream(body: Callable[..., object], pointer: int, arguments: list[object]) -> object:
    """Call a CUDA body."""
    if (stream := _thread.streams.get(pointer)) is None:
        stream = _thread.streams[pointer] = _Stream(pointer)
    stream.make_current()
    _thread.current = stream
    try:
        return body(*arguments)
    finally:
        _thread.current = None


def cuda_stream() -> int:
    """Return the ``cudaStream_t`` of the CUDA body that is calling.

    The task ends when that stream has run what the body put there. It is already the current stream of CuPy
    and of PyTorch; give it to any other library.
    """
    if _thread.current is None:
        raise Error("cuda_stream() was called outside a CUDA body")
    return _thread.current.pointer


class DeviceArray:
    """What a CUDA body gets for an array. ``cupy.asarray`` and ``torch.as_tensor`` take it with no copy.

    It offers the CUDA array interface and DLPack. Neither library has read-only arrays, so it is up to the
    body not to write one that it only reads.
    """

    __module__ = "sidus"
    __slots__ = ("_retention", "address", "dtype", "read_only", "shape", "strides")

    def __init__(
        self,
        address: int,
        shape: Sequence[int],
        strides: Sequence[int],
        dtype: np.dtype[Any],
        read_only: bool,
    ) -> None:
        """Describe device memory. The strides count bytes."""
        self.address = address
        self.shape = tuple(shape)
        self.strides = tuple(strides)
        self.dtype = dtype
        self.read_only = read_only
        self._retention: object = None

    def __repr__(self) -> str:
        return f"<sidus.DeviceArray {self.shape} of {self.dtype}>"

    def _outlive(self, retention: object) -> None:
        self._retention = retention

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if _thread.current is not None:
            _thread.current.catch_up()
        # Naming the stream would make CuPy wait for it on the host, and PyTorch refuses read-only arrays.
        return {
            "version": 3,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (self.address, False),
            "stream": None,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        if _thread.current is None:
            raise BufferError("a DeviceArray can be exported by DLPack only in its body")
        _thread.current.catch_up()
        return (_DLPACK_CUDA, _thread.current.device)

    def __dlpack__(self, *, stream: int | None = None, **options: object) -> object:
        _, device = self.__dlpack_device__()
        if stream not in (None, -1, cuda_stream()):
            raise BufferError("the task would not wait for work on that stream; use sidus.cuda_stream()")
        if self.dtype.kind not in _DLPACK_CODES or not self.dtype.isnative:
            raise BufferError(f"DLPack has no type for {self.dtype}")
        size = self.dtype.itemsize
        strides = [each // size for each in self.strides]
        code = _DLPACK_CODES[self.dtype.kind]
        exporter = _core.export_dlpack(self, self.address, self.shape, strides, code, 8 * size, device)
        return exporter.__dlpack__(**options)
