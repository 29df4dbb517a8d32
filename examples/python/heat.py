"""Heat spreads over a periodic plate, whose tiles the ranks share. Sidus exchanges their ghost cells.

mpirun -np 4 --bind-to none python heat.py --size 2048 --steps 500 --checkpoint heat.h5
"""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

import sidus
from sidus import read, reduce, tile_box, write

try:
    import cupy
except ImportError:
    cupy = None

RATE = 0.2


def wave(size: int, box: tuple[slice, ...]) -> Any:
    """Return a part of the first temperatures. They keep their shape as they fade."""
    rows, columns = (np.arange(each.start, each.stop) * (2 * math.pi / size) for each in box)
    return np.outer(np.sin(rows + 1), np.cos(2 * columns))


def fading(size: int, steps: int) -> float:
    """Return the factor by which they do."""
    angle = 2 * math.pi / size
    return (1 - RATE * (4 - 2 * math.cos(angle) - 2 * math.cos(2 * angle))) ** steps


def diffuse(new: Any, old: Any) -> None:
    """Take one step on a tile. `old` has a ghost cell on every side."""
    centre = old[1:-1, 1:-1]
    new[...] = centre + RATE * (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:] - 4 * centre)


def diffuse_cupy(new: sidus.DeviceArray, old: sidus.DeviceArray) -> None:
    """Do the same on a GPU."""
    diffuse(cupy.asarray(new), cupy.asarray(old))


def main() -> int:
    """Step, and compare with the exact solution."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--tile", type=int, default=256)
    parser.add_argument("--steps", type=int, default=100, help="go on until this step, which is even")
    parser.add_argument("--checkpoint", type=Path, help="start from this file if it exists, and save to it")
    options = parser.parse_args()
    if min(options.size, options.tile) < 1 or options.steps < 0 or options.steps % 2 != 0:
        parser.error("the size and the tile must be positive, and the steps even")
    n, on_gpu = options.size, diffuse_cupy if cupy else None

    with sidus.Runtime() as rt, sidus.Cluster(rt) as world:
        u = world.array("u", (n, n), tile=options.tile, ghosts=1, boundary="periodic")
        v = world.array_like("v", u)
        if options.checkpoint and options.checkpoint.exists():
            first = world.load(options.checkpoint, {"u": u, "step": 0})["step"]
        else:
            first = 0
            world.for_each("start", write(u), tile_box, cpu=lambda tile, box: np.copyto(tile, wave(n, box)))

        def two_steps() -> None:
            world.for_each("diffuse", write(v), read(u.with_ghosts()), cpu=diffuse, cuda=on_gpu)
            world.for_each("diffuse", write(u), read(v.with_ghosts()), cpu=diffuse, cuda=on_gpu)

        last = max(first, options.steps)
        world.replay(world.record(two_steps), (last - first) // 2)
        if options.checkpoint:
            world.save(options.checkpoint, {"u": u, "step": last})

        def compare(tile: Any, box: tuple[slice, ...], worst: Any) -> None:
            np.maximum(worst, abs(tile - fading(n, last) * wave(n, box)).max(), out=worst)

        worst = world.empty("worst", owner=0)
        world.for_each("compare", read(u), tile_box, reduce(worst, sidus.Reduction(np.maximum)), cpu=compare)
        error = float(worst.get())
        if world.rank == 0:
            print(f"steps {first} to {last}: the largest error is {error:.1e}")
    return 0 if error <= 1e-10 else 1


if __name__ == "__main__":
    sys.exit(main())
