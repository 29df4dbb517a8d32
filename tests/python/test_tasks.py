import ctypes
import gc
import inspect
import os
import pickle
import subprocess
import sys
import threading
import traceback
import weakref

import numpy as np
import pytest

import sidus
from sidus import commute, read, read_write, reduce, scratch, write


def fail(*_):
    raise ValueError("no such luck")


def here():
    return f"test_tasks.py:{inspect.currentframe().f_back.f_lineno}"


def test_tasks_give_the_result_of_running_them_in_order(rt):
    random = np.random.default_rng(1)
    expected = [np.full(3, index) for index in range(5)]
    handles = [rt.borrow(f"x{index}", each.copy()) for index, each in enumerate(expected)]

    def mix(source, target, salt):
        target[...] = (target * 3 + source + salt) % 1009

    for salt in range(2000):
        source, target = random.choice(5, 2, replace=False)
        rt.submit("mix", read(handles[source]), read_write(handles[target]), cpu=mix, args=(salt,))
        mix(expected[source], expected[target], salt)
    np.testing.assert_array_equal([each.get() for each in handles], expected)


def test_bodies_run_at_once_while_the_program_waits(rt):
    both = threading.Barrier(2)
    for _ in range(2):
        rt.submit("meet", cpu=both.wait, args=(60,))
    rt.wait()
    assert rt.counters().tasks_finished == 2


def test_a_submission_that_must_wait_lets_bodies_run():
    with sidus.Runtime(cpu_workers=2, cuda_devices=0, pending_tasks=4) as rt:
        count = rt.borrow("count", np.zeros(()))
        for _ in range(200):
            rt.submit("add", read_write(count), cpu=lambda count: np.add(count, 1, out=count))
        assert count.get() == 200


def test_several_threads_may_submit(rt):
    count = rt.borrow("count", np.zeros(()))

    def submit_some():
        for _ in range(300):
            rt.submit("add", commute(count), cpu=lambda count: np.add(count, 1, out=count))
        rt.wait()

    threads = [threading.Thread(target=submit_some) for _ in range(3)]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert count.get() == 900


def test_lists_and_scratch_memory_reach_the_body(rt):
    parts = [rt.borrow("part", np.full(2, index)) for index in range(3)]
    total = rt.empty("total", 2, int)

    def add(parts, none, room, total):
        assert (none, room.shape, room.flags.f_contiguous) == ([], (2, 3), True)
        room[...] = np.transpose(parts)
        total[...] = room.sum(axis=1)

    rt.submit("add", read(parts), read([]), scratch((2, 3), int, order="F"), write(total), cpu=add)
    assert total.get().tolist() == [3, 3]


def test_priorities_and_edges_order_tasks():
    order, started, go = [], threading.Event(), threading.Event()
    with sidus.Runtime(cpu_workers=1, cuda_devices=0) as rt:
        rt.submit("hold", cpu=lambda: (started.set(), go.wait()))
        started.wait()
        low = rt.submit("low", cpu=order.append, args=("low",), priority=1)
        rt.submit("last", cpu=order.append, args=("last",), priority=9, after=low)
        rt.submit("high", cpu=order.append, args=("high",), priority=2)
        go.set()
    assert order == ["high", "low", "last"]


@pytest.mark.parametrize(
    ("how", "dtype", "expected"),
    [
        (sidus.Reduction(np.add), float, -10),
        (sidus.Reduction(np.add, fixed_order=True), np.float32, -10),
        (sidus.Reduction(np.multiply), complex, 24),
        (sidus.Reduction(np.maximum), np.int16, -1),
        (sidus.Reduction(np.minimum), float, -4),
        (sidus.Reduction(lambda a, b: np.where(abs(a) > abs(b), a, b), identity=0), int, -4),
    ],
)
def test_contributions_are_folded(rt, how, dtype, expected):
    total = rt.empty("total", (2, 3), dtype)

    def contribute(part, value):
        part[...] = how._combine(part, dtype(value))

    for value in range(-4, 0):
        rt.submit("contribute", reduce(total, how), cpu=contribute, args=(value,))
    np.testing.assert_array_equal(total.get(), np.full((2, 3), expected, dtype), strict=True)


def test_a_reduction_adds_to_a_strided_value(rt):
    grid = np.ones((4, 6))
    total = rt.borrow("total", grid[::2, ::3])
    summed = sidus.Reduction(np.add)
    for _ in range(5):
        rt.submit("add", reduce(total, summed), cpu=lambda part: np.add(part, [[1, 2], [3, 4]], out=part))
    rt.wait()
    assert (grid[::2, ::3].tolist(), grid.sum()) == ([[6, 11], [16, 21]], 74)


def test_futures_carry_values_to_the_program_and_to_tasks(rt):
    words = [rt.spawn("word", cpu=str, args=(index,)) for index in range(3)]
    function = rt.spawn("function", cpu=lambda: lambda parts: "+".join(parts))
    joined = rt.spawn("join", read(function), read(words), cpu=lambda join, parts: join(parts))
    assert joined.result() == "0+1+2"
    rt.close()
    assert (words[1].done(), words[1].result()) == (True, "1")


def test_a_body_waits_for_its_children(rt):
    def fibonacci(n):
        if n < 2:
            return n
        first = rt.spawn("fibonacci", cpu=fibonacci, args=(n - 1,))
        return fibonacci(n - 2) + first.result()

    assert rt.spawn("fibonacci", cpu=fibonacci, args=(14,)).result() == 377


def test_a_body_may_not_wait_for_everything(rt):
    for wait in (rt.wait, rt.close):
        with pytest.raises(sidus.TaskError, match="may not wait here"):
            rt.spawn("impatient", cpu=wait).result()


def test_a_failure_is_heard_once_through_any_depth(rt):
    def descend(depth):
        return fail() if depth == 0 else rt.spawn("descend", cpu=descend, args=(depth - 1,)).result()

    top = rt.spawn("descend", cpu=descend, args=(5,))
    with pytest.raises(sidus.TaskError) as caught:
        rt.spawn("use", read(top), cpu=print).result()
    assert str(caught.value).count("Traceback") == 1
    assert isinstance(caught.value.__cause__, ValueError)
    rt.wait()


def test_objects_are_read_and_replaced(rt):
    names = rt.value("names", ["a"])
    count = rt.value("count")
    rt.submit("extend", read_write(names), cpu=lambda box: box.value.append("b"))
    rt.submit("count", read(names), write(count), cpu=lambda names, box: setattr(box, "value", len(names)))
    assert (names.get(), count.get()) == (["a", "b"], 2)
    with rt.acquire(write(count)) as box:
        box.value = "many"
    assert count.get() == "many"


def test_a_task_lets_go_of_its_objects(rt):
    payload = np.zeros(3)
    watcher = weakref.ref(payload)
    rt.submit("use", read(rt.borrow("x", payload)), cpu=lambda *_: None, args=(payload,))
    del payload
    rt.wait()
    gc.collect()
    assert watcher() is None


def test_an_exception_arrives_with_its_traceback_and_line(rt):
    x = rt.empty("x", 3)
    _, line = rt.submit("unlucky", write(x), cpu=fail), here()
    skipped = rt.submit("next", read(x), cpu=pytest.fail)
    with pytest.raises(
        sidus.TaskError, match=f'{line}: .*task "unlucky" failed: ValueError: no such luck'
    ) as caught:
        rt.wait()
    assert 'raise ValueError("no such luck")' in str(caught.value)
    assert traceback.extract_tb(caught.value.__cause__.__traceback__)[-1].name == "fail"
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(sidus.TaskError, match="no such luck"):
        skipped.wait()
    rt.submit("mend", write(x), cpu=lambda x: x.fill(1))
    assert x.get().sum() == 3


def test_closing_raises_only_what_nobody_has_heard():
    with pytest.raises(sidus.TaskError, match="SystemExit: 3"), sidus.Runtime(cuda_devices=0) as rt:
        rt.submit("leave", cpu=sys.exit, args=(3,))
    with sidus.Runtime(cuda_devices=0) as rt, pytest.raises(sidus.TaskError):
        rt.submit("unlucky", cpu=fail).wait()


def test_a_failure_does_not_hide_the_exception_that_leaves_the_block():
    def program():
        with sidus.Runtime(cuda_devices=0) as rt:
            rt.submit("unlucky", cpu=fail)
            raise KeyError("mine")

    with pytest.raises(KeyError) as caught:
        program()
    assert "no such luck" in caught.value.__notes__[0]


def test_a_cancelled_task_is_skipped_and_a_wait_can_time_out(rt):
    go = threading.Event()
    first = rt.submit("hold", cpu=go.wait)
    second = rt.spawn("unwanted", cpu=pytest.fail, after=first)
    with pytest.raises(TimeoutError):
        first.wait(timeout=0)
    second.cancel()
    go.set()
    with pytest.raises(sidus.CancelledError):
        second.result()


def test_mistakes_are_refused_with_their_cause(rt):
    x = rt.empty("x", 3)
    with pytest.raises(sidus.Error, match=r'test_tasks.py:\d+: .*"x".*no value'):
        rt.submit("early", read(x), cpu=print)
    with pytest.raises(TypeError, match="wrap handles in read"):
        rt.submit("bare", x, cpu=print)
    with pytest.raises(TypeError, match=r"borrow\(\) makes one"):
        read(np.zeros(3))
    with pytest.raises(sidus.Error, match="has no body"):
        rt.submit("idle", write(x))
    with pytest.raises(TypeError, match="a body is a function"):
        rt.submit("number", cpu=3)
    with pytest.raises(sidus.TaskError, match="is a generator"):
        rt.submit("lazy", cpu=lambda: (yield)).wait()
    with pytest.raises(sidus.NoWorkerError):
        rt.submit("elsewhere", cuda=print)
    with pytest.raises(TypeError, match='no setting "cpus"'):
        sidus.Runtime(cpus=2)
    with pytest.raises(sidus.Error, match="host_memory"):
        sidus.Runtime(host_memory="lots")
    with sidus.Runtime(cuda_devices=0) as other, pytest.raises(sidus.Error, match="another runtime"):
        other.submit("stray", write(x), cpu=print)
    with pytest.raises(sidus.Error, match="closed"):
        other.wait()


def test_a_trace_names_the_python_line(tmp_path):
    with sidus.Runtime(cuda_devices=0, trace=tmp_path) as rt:
        _, line = rt.submit("traced", cpu=int), here()
    command = [sys.executable, "-m", "sidus", "export", tmp_path, "-o", tmp_path / "out.json"]
    subprocess.run(command, check=True)
    assert line in (tmp_path / "out.json").read_text()


def test_a_numba_cfunc_gets_arrays_layouts_and_arguments(rt):
    numba = pytest.importorskip("numba", reason="Numba is optional")

    @numba.cfunc("boolean(CPointer(CPointer(float64)), CPointer(intp), CPointer(intp), CPointer(float64))")
    def axpy(data, shapes, strides, args):
        for i in range(shapes[0]):
            data[1][i * strides[1] // 8] += args[0] * data[0][i * strides[0] // 8]
        return args[0] != 0

    y = np.zeros(6)
    accesses = read(rt.borrow("x", np.arange(3.0))), read_write(rt.borrow("y", y[::2]))
    rt.submit("axpy", *accesses, cpu=axpy, args=(2.5,))
    rt.wait()
    assert y.tolist() == [0, 0, 2.5, 0, 5, 0]
    with pytest.raises(sidus.TaskError, match="did not return true"):
        rt.submit("axpy", *accesses, cpu=axpy, args=(0.0,)).wait()


def test_a_c_function_runs_without_the_interpreters_lock(rt):
    library = ctypes.PyDLL(os.environ["COMPILED_BODIES"])  # Its calls keep the lock.
    address = ctypes.cast(library.count_arrival, ctypes.c_void_p).value
    out = [rt.empty("out", 1, np.int64) for _ in range(2)]
    rt.submit("by pointer", write(out[0]), cpu=library.count_arrival, args=(7,))
    rt.submit("by address", write(out[1]), cpu=sidus.Compiled(address, library), args=(8,))
    # Each body waits until this call has begun, and the call waits for both.
    assert library.admit_and_await(2) == 2
    assert [each.get()[0] for each in out] == [7, 8]
    with pytest.raises(TypeError, match="must be bool"):
        rt.submit("wrong", cpu=ctypes.CFUNCTYPE(None)(print))
