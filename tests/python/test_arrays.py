"""Distributed arrays, recordings and checkpoints. Every rank runs these, whatever their number."""

import threading

import numpy as np
import pytest

import sidus
from sidus import read, read_write, reduce, tile_box, write

VALUES = np.arange(7.0 * 10).reshape(7, 10)
needs_hdf5 = pytest.mark.skipif(not hasattr(sidus._core, "save"), reason="Sidus was built without HDF5")


@pytest.fixture
def shared_file(world, tmp_path):
    yield world.spawn("name", cpu=lambda: tmp_path / "state.h5", rank=0).result()
    world.wait()


@pytest.mark.parametrize("order", ["C", "F"])
def test_tiles_are_handles_with_the_owners_asked_for(world, order):
    a = world.array("a", (7, 10), tile=(3, 4), order=order, owners=lambda i, j: (2 * i + j) % world.size)
    a.set(VALUES)
    world.submit("add", read(a[0, 1]), read_write(a[1, 0]), cpu=lambda x, y: np.add(x, y, out=y))
    assert (a.tiles, a[-1, 1].shape, a[2, 1].name, a[1, 2].owner) == (
        (3, 3),
        (1, 4),
        "a(2,1)",
        4 % world.size,
    )
    assert world.spawn("look", read(a[0, 0]), cpu=lambda tile: tile.flags[order]).result()
    a.redistribute("cyclic")
    expected = VALUES.copy()
    expected[a.box(1, 0)] += VALUES[a.box(0, 1)]
    np.testing.assert_array_equal(a.get(), expected)
    assert {tile.owner for tile in a} == set(range(world.size))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("boundary", "padding"),
    [("periodic", "wrap"), ("nearest", "edge"), ("mirror", "symmetric"), ("constant",) * 2],
)
def test_ghosts_hold_the_neighbours_cells(world, order, boundary, padding):
    u = world.array("u", (7, 10), tile=(3, 4), order=order, ghosts=(1, 2), boundary=boundary, corners=True)

    def compare(tile, box, padded):
        rows, columns = box
        np.testing.assert_array_equal(
            tile, padded[rows.start : rows.stop + 2, columns.start : columns.stop + 4]
        )

    for values in VALUES, -VALUES:
        u.set(values)
        padded = np.pad(values, [(1, 1), (2, 2)], padding)
        world.for_each("compare", read(u.with_ghosts()), tile_box, cpu=compare, args=[padded])
    world.wait()


def test_a_loop_reads_and_reduces_handles(world):
    u = world.array("u", 10, tile=2, dtype=np.int32, ghosts=1, boundary="constant", constant=100)
    u.set(np.arange(10))
    scale = world.borrow("scale", np.array(2), owner=world.size - 1)
    offset = world.spawn("offset", cpu=lambda: 1000, rank=0)
    total = world.empty("total", dtype=int, owner=0)

    def add(tile, scale, offset, total):
        total += scale * tile.sum() + offset

    shared = read(scale), read(offset), reduce(total, sidus.Reduction(np.add))
    world.for_each("add", read(u.with_ghosts()), *shared, cpu=add)
    assert total.get() == 2 * (45 + 36 + 200) + 5000


def test_a_loop_does_not_see_a_later_change_of_an_object(world):
    u = world.array("u", 1, tile=1, owners=lambda i: 0)
    options = world.value("options", {"fill": 1}, owner=0)
    changed = threading.Event()

    def change(box):
        box.value["fill"] = 2
        changed.set()

    def fill(tile, options):
        changed.wait(10)
        tile.fill(options["fill"])

    world.for_each("fill", write(u), read(options), cpu=fill)
    world.submit("change", read_write(options), cpu=change)
    assert u.get().tolist() == [1]


def test_bad_arrays_and_loops_are_refused(world):
    for wrong in {"tile": 0}, {"tile": (1, 2, 3)}, {"boundary": "open"}, {"owners": lambda i, j: -1}:
        with pytest.raises(ValueError, match=r"tile|boundary"):
            world.array("a", (4, 4), **{"tile": 2, **wrong})
    a, b = world.array("a", (4, 4), tile=2), world.array("b", (4, 4), tile=3)
    with pytest.raises(IndexError):
        a[2, 0]
    with pytest.raises(sidus.Error, match='"b"'):
        world.for_each("unlike", write(a), write(b), cpu=print)
    with pytest.raises(TypeError, match="only read or reduce"):
        world.for_each("clash", write(a), write(world.empty("x", owner=0)), cpu=print)
    with pytest.raises(TypeError, match="for_each"):
        world.submit("whole", write(a), cpu=print)


def test_a_recording_is_replayed_until_a_flag_is_set(rt):
    count, enough = rt.borrow("count", np.zeros(())), rt.empty("enough", dtype=bool)

    def one_round():
        step = rt.empty("step")  # Only the recording keeps it.
        rt.submit("step", write(step), cpu=lambda step: step.fill(1))
        rt.submit(
            "add", read(step), read_write(count), cpu=lambda step, count: np.add(count, step, out=count)
        )
        rt.submit("look", read(count), write(enough), cpu=lambda count, enough: enough.fill(count >= 25))

    recording = rt.record(one_round)
    assert (count.get(), rt.replay(recording, 10), count.get()) == (0, 10, 10)
    assert (rt.replay(recording, 100, until=enough, every=4), count.get()) == (16, 26)
    with pytest.raises(ZeroDivisionError):
        rt.record(lambda: 1 / 0)


def test_a_replay_exchanges_ghosts_and_shares_handles(world):
    u = world.array("u", (7, 10), tile=(3, 4), ghosts=1)
    v = world.array_like("v", u)
    u.set(VALUES)
    added = world.borrow("added", np.zeros(()), owner=world.size - 1)

    def one_round():
        world.submit("count", read_write(added), cpu=lambda added: np.add(added, 1, out=added))
        world.for_each("down", write(v), read(u.with_ghosts()), cpu=lambda v, u: np.copyto(v, u[:-2, 1:-1]))
        world.for_each("add", write(u), read(v), read(added), cpu=lambda u, v, added: np.add(v, added, out=u))

    world.replay(world.record(one_round), 5)
    np.testing.assert_array_equal(u.get(), np.roll(VALUES, 5, axis=0) + 15)


@needs_hdf5
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_checkpoint_comes_back_in_other_tiles(world, shared_file, order):
    u = world.array("u", (7, 10), tile=(3, 4), order=order)
    u.set(VALUES)
    flags = world.borrow("flags", np.array([True, False]), owner=world.size - 1)
    saved = world.save(shared_file, {"fields/u": u, "flags": flags, "step": 12, "time": 0.5})
    u.set(0)
    saved.wait()
    v = world.array("v", (7, 10), tile=5, order=order, owners="cyclic")
    again = world.empty("again", 2, bool, owner=0)
    numbers = world.load(shared_file, {"fields/u": v, "flags": again, "step": 0, "time": 0.0})
    assert (numbers, again.get().tolist()) == ({"step": 12, "time": 0.5}, [True, False])
    np.testing.assert_array_equal(v.get(), VALUES)
    h5py = pytest.importorskip("h5py", reason="h5py is optional")
    with h5py.File(shared_file, locking=False) as file:
        np.testing.assert_array_equal(file["fields/u"] if order == "C" else file["fields/u.T"][...].T, VALUES)


@needs_hdf5
def test_a_checkpoint_never_holds_a_pickle_or_comes_back_transposed(world, shared_file):
    square = world.array("square", (4, 4), tile=2)
    square.set(1)
    world.save(shared_file, {"x": square}).wait()
    for move in world.save, world.load:
        with pytest.raises(TypeError, match="no pickles"):
            move(shared_file, {"x": world.value("x", {}, owner=0)})
    with pytest.raises(sidus.Error, match=r"x\.T"):
        world.load(shared_file, {"x": world.array("other", (4, 4), tile=2, order="F")})
