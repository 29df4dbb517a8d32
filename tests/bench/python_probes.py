"""The probes of the Python package.

usage: python_probes.py sidus|dask independent|stencil
       python_probes.py gpu ORDER TILE

The first gives a task's cost, from its submission to its end, under Sidus or Dask's threaded scheduler. Dask
gets its plain graph, which is its cheapest form, and building that is not timed. The second is the twin of
`gpu cholesky`: the second of two factorisations, from host memory and back.
"""

import sys
import time
from pathlib import Path

import numpy as np

# Of the stencil.
WIDTH = 16


def nothing(*_):
    pass


def with_sidus(shape, count):
    import sidus
    from sidus import read, write

    with sidus.Runtime(cuda_devices=0) as rt:
        rows = [[rt.borrow("cell", np.zeros(1)) for _ in range(WIDTH)] for _ in range(2)]
        began = time.perf_counter()
        if shape == "independent":
            for _ in range(count):
                rt.submit("nothing", cpu=nothing)
        for step in range(count // WIDTH if shape == "stencil" else 0):
            old, new = rows[step % 2], rows[1 - step % 2]
            for i in range(WIDTH):
                rt.submit("nothing", read(old[i - 1]), read(old[i]), write(new[i]), cpu=nothing)
        rt.wait()
        seconds = time.perf_counter() - began
        assert rt.counters().tasks_finished == count
    return seconds


def with_dask(shape, count):
    import dask.threaded

    if shape == "independent":
        graph = {("task", i): (nothing,) for i in range(count)}
        wanted = list(graph)
    else:
        graph = {("cell", 0, i): None for i in range(WIDTH)}
        for step in range(count // WIDTH):
            for i in range(WIDTH):
                graph["cell", step + 1, i] = (nothing, ("cell", step, (i - 1) % WIDTH), ("cell", step, i))
        wanted = list(graph)[-WIDTH:]
    began = time.perf_counter()
    dask.threaded.get(graph, wanted)
    return time.perf_counter() - began


def gpu_cholesky(order, tile):
    sys.path.insert(0, str(Path(__file__).parents[2] / "examples/python"))
    import cholesky

    import sidus

    with sidus.Runtime() as rt, sidus.Cluster(rt) as world:
        a = world.array("A", (order, order), tile=tile, order="F")
        stored = cholesky.lower_tiles(a)
        for _ in range(2):
            for at in stored:
                world.submit("fill", sidus.write(a[at]), cpu=cholesky.fill_numpy, args=[a.box(*at)])
            world.wait()
            began = time.perf_counter()
            cholesky.factorise(world, a, cholesky.choose_bodies("gpu"))
            for at in stored:
                world.submit("home", sidus.read(a[at]), cpu=nothing)
            world.wait()
            seconds = time.perf_counter() - began
        assert cholesky.residual(world, a) < 1e-12
    return seconds


if __name__ == "__main__" and sys.argv[1] == "gpu":
    order, tile = map(int, sys.argv[2:])
    print(f"cholesky {order**3 / 3e12 / gpu_cholesky(order, tile):.1f} TFLOP/s")
elif __name__ == "__main__":
    # Dask's cost for each task grows with the graph, so it gets a small one.
    measure, tasks = {"sidus": (with_sidus, 160_000), "dask": (with_dask, 3200)}[sys.argv[1]]
    measure(sys.argv[2], 10 * WIDTH)
    print(f"{sys.argv[2]} {measure(sys.argv[2], tasks) / tasks * 1e6:.2f} us/task")
