"""A tiled Cholesky factorisation on the CPUs and GPUs of all ranks, with bodies in NumPy, SciPy and CuPy.

mpirun -np 4 --bind-to none python cholesky.py --order 8192
"""

import argparse
import os
import sys
import time
from typing import Any

# Sidus has a worker on each core, so the BLAS must start no threads of its own. It reads this as it loads.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"

import blas
import numpy as np
from numpy.typing import NDArray

import sidus
from sidus import DeviceArray, read, read_write, reduce, write

try:
    import cupy
    import cupy.cublas
    from cupy_backends.cuda.libs import cublas, cusolver
except ImportError:
    cupy = None

Tile = NDArray[np.float64]
Box = tuple[slice, ...]


def entries(xp: Any, box: Box) -> Any:
    """Return a block of a dense matrix that is positive definite, as an array of NumPy's or CuPy's."""
    rows, columns = (xp.arange(each.start, each.stop, dtype=float) for each in box)
    return (1 / (1 + abs(columns[:, None] - rows))).T


def potrf_numpy(a: Tile) -> None:
    """Replace a diagonal tile by its factor. NumPy releases the interpreter's lock, as `blas` does."""
    a[...] = np.linalg.cholesky(a)


def trsm_numpy(factor: Tile, a: Tile) -> None:
    """Solve x @ factor.T = a in place."""
    blas.dtrsm(b"R", b"L", b"T", b"N", *a.shape, 1.0, factor, a)


def syrk_numpy(a: Tile, c: Tile) -> None:
    """Subtract a @ a.T from the lower triangle of a diagonal tile."""
    blas.dsyrk(b"L", b"N", *a.shape, -1.0, a, 1.0, c)


def gemm_numpy(a: Tile, b: Tile, c: Tile) -> None:
    """Subtract a @ b.T from any other tile."""
    blas.dgemm(b"N", b"T", *c.shape, a.shape[1], -1.0, a, b, 1.0, c)


def potrf_cupy(tile: DeviceArray) -> None:
    """Do the same on a GPU, where CuPy's current stream is the task's. A bad pivot shows in the residual."""
    a, handle = cupy.asarray(tile), cupy.cuda.device.get_cusolver_handle()
    matrix = (cublas.CUBLAS_FILL_MODE_LOWER, len(a), a.data.ptr, len(a))
    workspace, status = cupy.empty(cusolver.dpotrf_bufferSize(handle, *matrix)), cupy.empty(1, np.int32)
    cusolver.dpotrf(handle, *matrix, workspace.data.ptr, workspace.size, status.data.ptr)


def trsm_cupy(factor: DeviceArray, a: DeviceArray) -> None:
    """Solve from the right, which only CuPy's thin wrapper of cuBLAS can."""
    (rows, columns), one = a.shape, np.ones(1)
    form = (
        cublas.CUBLAS_SIDE_RIGHT,
        cublas.CUBLAS_FILL_MODE_LOWER,
        cublas.CUBLAS_OP_T,
        cublas.CUBLAS_DIAG_NON_UNIT,
    )
    handle = cupy.cuda.device.get_cublas_handle()
    cublas.dtrsm(handle, *form, rows, columns, one.ctypes.data, factor.address, columns, a.address, rows)


def syrk_cupy(a: DeviceArray, c: DeviceArray) -> None:
    """Update the lower triangle of a diagonal tile."""
    cupy.cublas.syrk("N", cupy.asarray(a), out=cupy.asarray(c), alpha=-1, beta=1, lower=True)


def gemm_cupy(a: DeviceArray, b: DeviceArray, c: DeviceArray) -> None:
    """Update any other tile."""
    cupy.cublas.gemm("N", "T", cupy.asarray(a), cupy.asarray(b), out=cupy.asarray(c), alpha=-1, beta=1)


def fill_numpy(a: Tile, box: Box) -> None:
    """Build a tile."""
    a[...] = entries(np, box)


def fill_cupy(a: DeviceArray, box: Box) -> None:
    """Build a tile on a GPU."""
    cupy.asarray(a)[...] = entries(cupy, box)


def choose_bodies(only: str | None) -> dict[str, dict[str, Any]]:
    """Return the keywords that give each kind of task its bodies."""
    pairs = {
        "fill": (fill_numpy, fill_cupy),
        "potrf": (potrf_numpy, potrf_cupy),
        "trsm": (trsm_numpy, trsm_cupy),
        "syrk": (syrk_numpy, syrk_cupy),
        "gemm": (gemm_numpy, gemm_cupy),
    }
    return {
        name: {"cpu": None if only == "gpu" else cpu, "cuda": None if only == "cpu" or not cupy else cuda}
        for name, (cpu, cuda) in pairs.items()
    }


def lower_tiles(a: sidus.Array) -> list[tuple[int, int]]:
    """List the tiles that are stored."""
    return [(i, j) for i in range(a.tiles[0]) for j in range(i + 1)]


def factorise(world: sidus.Cluster, a: sidus.Array, bodies: dict[str, dict[str, Any]]) -> None:
    """Submit the tasks that replace the lower triangle by its factor."""
    potrf, trsm, syrk, gemm = (bodies[name] for name in ("potrf", "trsm", "syrk", "gemm"))
    count = a.tiles[0]

    def urgency(i: int, j: int) -> int:
        """Estimate the length of the chain of tasks that waits for a tile."""
        return 2 * (i - j) + 3 * (count - i)

    for k in range(count):
        world.submit("potrf", read_write(a[k, k]), **potrf, priority=urgency(k, k))
        for i in range(k + 1, count):
            world.submit("trsm", read(a[k, k]), read_write(a[i, k]), **trsm, priority=urgency(i, k))
        for i in range(k + 1, count):
            world.submit("syrk", read(a[i, k]), read_write(a[i, i]), **syrk, priority=urgency(i, i))
            for j in range(k + 1, i):
                accesses = read(a[i, k]), read(a[j, k]), read_write(a[i, j])
                world.submit("gemm", *accesses, **gemm, priority=urgency(i, j))


def residual(world: sidus.Cluster, factor: sidus.Array) -> float:
    """Return how far L @ L.T @ x is from A @ x, relative to the latter, for a vector x."""
    order = factor.shape[0]
    x = np.random.default_rng(1).uniform(0.5, 1, order)
    summed = sidus.Reduction(np.add)
    ax, ltx, lltx = (world.empty(name, order, owner=0) for name in ("A x", "L' x", "L L' x"))

    def first_products(tile: Tile, ax: Tile, ltx: Tile, rows: slice, columns: slice) -> None:
        tile = np.tril(tile) if rows == columns else tile
        original = entries(np, (rows, columns))
        ax[rows] += original @ x[columns]
        if rows != columns:
            ax[columns] += x[rows] @ original
        ltx[columns] += x[rows] @ tile

    def second_product(tile: Tile, ltx: Tile, lltx: Tile, rows: slice, columns: slice) -> None:
        lltx[rows] += (np.tril(tile) if rows == columns else tile) @ ltx[columns]

    for name, others, body in [
        ("first products", (reduce(ax, summed), reduce(ltx, summed)), first_products),
        ("second product", (read(ltx), reduce(lltx, summed)), second_product),
    ]:
        for at in lower_tiles(factor):
            tile = factor[at]
            world.submit(name, read(tile), *others, cpu=body, args=factor.box(*at), rank=tile.owner)
    expected = ax.get()
    return float(np.linalg.norm(lltx.get() - expected) / np.linalg.norm(expected))


def main() -> int:
    """Factorise, time and check."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--order", type=int, default=2048)
    parser.add_argument("--tile", type=int, default=512)
    parser.add_argument("--only", choices=["cpu", "gpu"], help="run the tasks on one kind of processor")
    parser.add_argument("--repeat", type=int, default=1, help="report the last of so many factorisations")
    options = parser.parse_args()
    if min(options.order, options.tile, options.repeat) < 1:
        parser.error("the order, the tile and the repetitions must be positive")
    if options.only == "gpu" and not cupy:
        parser.error("--only gpu needs CuPy")
    n, tile, bodies = options.order, options.tile, choose_bodies(options.only)

    devices = None if bodies["gemm"]["cuda"] else 0
    with sidus.Runtime(cuda_devices=devices) as rt, sidus.Cluster(rt) as world:
        a = world.array("A", (n, n), tile=(tile, tile), dtype=np.float64, order="F", owners="cyclic")
        for _ in range(options.repeat):
            for i, j in lower_tiles(a):
                world.submit("fill", write(a[i, j]), **bodies["fill"], args=[a.box(i, j)])
            world.wait()
            began = time.perf_counter()
            factorise(world, a, bodies)
            world.wait()
            seconds = time.perf_counter() - began
        error = residual(world, a)
        if world.rank == 0:
            print(f"factorisation: {seconds:.3f} s, {n**3 / 3e9 / seconds:.1f} GFLOP/s")
            print(f"residual: {error:.1e}")
    return 0 if error <= 1e-12 else 1


if __name__ == "__main__":
    sys.exit(main())
