import gc
import threading

import numpy as np
import pytest

import sidus
from sidus import read, read_write, scratch, write

CUBE = np.arange(120.0).reshape(4, 5, 6)
VIEWS = {
    "C": lambda a: a,
    "Fortran": np.asfortranarray,
    "transposed": lambda a: a.transpose(1, 2, 0),
    "block": lambda a: a[1:3, 1:4, 2:5],
    "every other": lambda a: a[::2, :, ::2],
    "column": lambda a: a[0, :, 1],
    "thin": lambda a: a[:, 2:3, None, 1:2],
    "scalar": lambda a: a[1, 2, 3, ...],
    "records": lambda a: a.view([("x", float), ("y", float)]),
    "field": lambda a: a.view([("x", float), ("y", float)])["y"],
}


@pytest.mark.parametrize("make_view", VIEWS.values(), ids=VIEWS)
def test_a_body_sees_the_programs_own_memory(rt, make_view):
    view = make_view(CUBE.copy())

    def describe(array):
        steps = [step for step, extent in zip(array.strides, array.shape, strict=True) if extent > 1]
        return array.ctypes.data, array.shape, steps, array.dtype, array.flags.writeable

    assert rt.spawn("look", read_write(rt.borrow("x", view)), cpu=describe).result() == describe(view)


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_empty_handle_has_the_order_asked_for(rt, order):
    x = rt.empty("x", (2, 3), np.int8, order=order)
    assert rt.spawn("look", write(x), cpu=lambda x: x.flags[order]).result()
    assert (x.shape, x.dtype, x.name, x.get().flags[order]) == ((2, 3), np.int8, "x", True)


def test_an_array_without_elements_is_fine(rt):
    for handle in rt.borrow("borrowed", np.zeros((0, 3))), rt.empty("owned", (0, 3)):
        assert rt.spawn("look", write(handle), cpu=np.shape).result() == (0, 3)


def test_what_is_read_is_read_only(rt):
    constant = np.ones(3)
    with pytest.raises(sidus.TaskError, match="read-only"):
        rt.spawn("scribble", read(rt.borrow("x", constant)), cpu=lambda x: x.fill(2)).result()
    constant.flags.writeable = False
    with pytest.raises(sidus.Error, match="whose array is read-only"):
        rt.submit("scribble", write(rt.borrow("x", constant)), cpu=print)


def test_arrays_that_cannot_be_borrowed_are_refused(rt):
    for array in CUBE[::-1], np.broadcast_to(1.0, 3):
        with pytest.raises(ValueError, match="borrow a copy"):
            rt.borrow("x", array)
    with pytest.raises(sidus.Error, match="cannot create"):
        rt.borrow("x", np.lib.stride_tricks.sliding_window_view(np.zeros(9), 3))
    with pytest.raises(TypeError, match="value"):
        rt.borrow("x", np.array([None]))
    with pytest.raises(TypeError, match="not a list"):
        rt.borrow("x", [1])
    _held = rt.borrow("whole", CUBE)
    with pytest.raises(sidus.Error, match="whole"):
        rt.borrow("part", CUBE[1])


def test_memory_may_be_borrowed_again_once_its_handle_is_dropped(rt):
    count = np.zeros(1)
    for _ in range(50):
        rt.submit("add", read_write(rt.borrow("count", count)), cpu=lambda count: np.add(count, 1, out=count))
    rt.wait()
    assert count[0] == 50


def test_dropping_a_handle_and_its_array_does_not_wait_or_free(rt):
    go = threading.Event()
    total = rt.spawn("sum", read(rt.borrow("x", np.ones(1 << 20))), cpu=lambda x: go.wait() and x.sum())
    gc.collect()
    go.set()
    assert total.result() == 1 << 20


@pytest.mark.parametrize("size", [8, 1 << 22])
def test_an_array_that_outlives_its_body_keeps_its_memory(size):
    kept = []

    def keep(*arrays):
        for each in arrays:
            each.fill(7)
        kept.extend([arrays[0], arrays[1][1:].reshape(-1)[::2], np.asarray(memoryview(arrays[2]))])

    with sidus.Runtime(cuda_devices=0) as rt:
        rt.submit(
            "keep", write(rt.empty("x", size)), scratch(size), write(rt.borrow("y", np.zeros(size))), cpu=keep
        )
        acquired = rt.empty("z", size)
        with rt.acquire(write(acquired)) as z:
            z.fill(7)
        del acquired
        rt.wait()
        for _ in range(4):
            rt.submit("reuse", scratch(size), cpu=lambda room: room.fill(0))
    del rt
    gc.collect()
    assert all((each == 7).all() for each in [*kept, z])
    assert not kept[0].flags.writeable


def test_kept_memory_is_freed_with_its_array(rt):
    def resident_bytes():
        with open("/proc/self/statm") as figures:
            return int(figures.read().split()[1]) * 4096

    size = 1 << 26
    kept = rt.spawn("keep", scratch(size, np.uint8), cpu=lambda room: room.fill(1) or room).result()
    rt.wait()
    before = resident_bytes()
    del kept
    assert before - resident_bytes() > size // 2


def test_an_array_keeps_its_memory_when_its_value_goes_to_disk(tmp_path):
    with sidus.Runtime(cuda_devices=0, host_memory="4M", disk_directory=tmp_path) as rt:
        handles = [rt.empty("x", 1 << 17) for _ in range(12)]
        kept = [
            rt.spawn("fill", write(x), cpu=lambda x, i: x.fill(i) or x, args=(i,))
            for i, x in enumerate(handles)
        ]
        assert [set(each.result()[::999]) for each in kept] == [{i} for i in range(12)]


@pytest.mark.parametrize("view", ["C", "Fortran", "transposed", "every other"])
def test_pieces_and_the_whole_are_one_array(rt, view):
    array = VIEWS[view](CUBE.copy())
    expected = array.copy()
    whole = rt.borrow("whole", array)
    pieces = rt.partition(whole, 2, [1, array.shape[1] - 1])
    for i, j in np.ndindex(2, 2):
        rt.submit(
            "shift", read_write(pieces[i, j]), cpu=lambda x, by: np.add(x, by, out=x), args=(10 * i + j,)
        )
        expected[pieces.box(i, j)] += 10 * i + j
    assert (pieces.shape, len(pieces)) == ((2, 2, 1), 4)
    assert rt.spawn("sum", read(pieces), cpu=lambda all: sum(map(np.sum, all))).result() == expected.sum()
    del whole
    inner = rt.partition(pieces[-1, -1], 1, 2)
    np.testing.assert_array_equal(inner[0, 1].get(), expected[pieces.box(1, 1)][inner.box(0, 1)])


def test_bad_partitions_are_refused(rt):
    x = rt.empty("x", (4, 4))
    for pieces in (0,), (5,), ([1, 2],), (1, 1, 1), ():
        with pytest.raises(ValueError, match=r"pieces|axes"):
            rt.partition(x, *pieces)
    with pytest.raises(IndexError):
        rt.partition(x, 2, 2)[2, 0]


def test_acquire_holds_later_tasks_back(rt):
    x = rt.borrow("x", np.zeros(2))
    with rt.acquire(read_write(x)) as array:
        later = rt.spawn("sum", read(x), cpu=np.sum)
        array += 2
        assert not later.done()
    assert later.result() == 4


def test_copies_and_discards_are_ordered(rt):
    x, y = rt.borrow("x", np.eye(2)), rt.empty("y", (2, 2))
    rt.copy(y, x)
    rt.discard(x)
    assert y.get().tolist() == [[1, 0], [0, 1]]
    with pytest.raises(sidus.Error, match="no value"):
        x.get()
    with pytest.raises(ValueError, match="order"):
        rt.copy(rt.empty("z", (2, 2), order="F"), y)
