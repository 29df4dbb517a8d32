"""Bodies in machine code."""

import ctypes
import numbers
import struct
from collections.abc import Callable
from typing import Any

from sidus import _core

# The base of all the function types of ctypes.
_CFunction: Any = ctypes.CFUNCTYPE(None).__base__


class Compiled(_core.Compiled):
    """A body that is a C function, and so runs without the interpreter's lock.

    Its prototype is::

        bool body(void** data, const intptr_t* shapes, const intptr_t* strides, const void* args);

    ``data`` has the address of each array. ``shapes`` and ``strides`` have their axes one after another, the
    strides in bytes. ``args`` has eight bytes for each of the task's arguments, an ``int64_t`` or a
    ``double``. A CUDA body gets its ``cudaStream_t`` as a fifth parameter. The task fails unless the body
    returns true.

    A Numba ``cfunc`` or a ctypes function is a body as it stands. This class is for a bare address.
    """

    __module__ = "sidus"

    def __init__(self, address: int, owner: object = ()) -> None:
        """Wrap the function at ``address``. Its tasks keep ``owner``, such as its library, alive."""
        if address <= 0:
            raise ValueError(f"a compiled body cannot be at address {address}")
        super().__init__(address, owner)


def resolve_body(body: Any) -> Callable[..., object] | _core.Compiled:
    """Tell a compiled body from a Python one."""
    if isinstance(body, _core.Compiled):
        return body
    # A Numba cfunc can be called too, but that would run its Python source.
    pointer: Any = getattr(body, "ctypes", None) if hasattr(body, "address") else body
    if isinstance(pointer, _CFunction):
        _check_prototype(body, pointer)
        return Compiled(ctypes.cast(pointer, ctypes.c_void_p).value or 0, body)
    if not callable(body):
        raise TypeError(f"a body is a function or a sidus.Compiled, not {body!r}")
    function: Callable[..., object] = body
    return function


def _check_prototype(body: object, pointer: Any) -> None:
    if pointer.argtypes is None:
        return  # A library's function, of which ctypes knows nothing.
    takes_pointers = all(issubclass(each, (ctypes._Pointer, ctypes.c_void_p)) for each in pointer.argtypes)
    if pointer.restype is not ctypes.c_bool or len(pointer.argtypes) not in (4, 5) or not takes_pointers:
        raise TypeError(
            f"{body!r} must be bool(void** data, intptr_t* shapes, intptr_t* strides, void* args), "
            "with the stream as a fifth parameter under CUDA"
        )


def pack_arguments(arguments: tuple[object, ...]) -> bytes:
    """Return a task's arguments as a compiled body gets them."""
    packed = b""
    for each in arguments:
        if not isinstance(each, numbers.Real):
            raise TypeError(f"the arguments of a compiled body are integers and reals, not {each!r}")
        packed += struct.pack("q" if isinstance(each, numbers.Integral) else "d", each)
    return packed
