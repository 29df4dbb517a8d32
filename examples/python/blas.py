"""SciPy's BLAS, called so that bodies run side by side.

The functions of `scipy.linalg` keep the interpreter's lock, which stops every other body meanwhile. SciPy
also exports the routines themselves, and ctypes releases the lock around a call.
"""

import ctypes
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cython_blas

Argument = bytes | int | float | NDArray[np.float64]

capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def by_reference(argument: Argument) -> Iterator[object]:
    """Yield what Fortran takes for an argument: for a matrix, its address and its leading dimension."""
    if isinstance(argument, np.ndarray):
        if argument.dtype != np.float64 or not argument.flags.f_contiguous:
            raise ValueError("the BLAS needs a contiguous matrix of doubles, in Fortran's order")
        yield ctypes.c_void_p(argument.ctypes.data)
        yield ctypes.byref(ctypes.c_int(len(argument)))
    elif isinstance(argument, bytes):
        yield argument
    else:
        yield ctypes.byref(ctypes.c_int(argument) if isinstance(argument, int) else ctypes.c_double(argument))


def routine(name: str) -> Callable[..., None]:
    """Return a routine that takes the usual arguments, less the leading dimensions."""
    capsule = cython_blas.__pyx_capi__[name]
    function = ctypes.CFUNCTYPE(None)(capsule_address(capsule, capsule_name(capsule)))
    return lambda *arguments: function(*(part for each in arguments for part in by_reference(each)))


dgemm, dsyrk, dtrsm = map(routine, ("dgemm", "dsyrk", "dtrsm"))
