import gc
import importlib
import sys

import numpy as np
import pytest

import sidus
from sidus import read, read_write, reduce, scratch, write

# About a tenth of a second, so that work on any other stream would overtake it.
SLOW_FILL = """extern "C" __global__ void slow_fill(double* x) {
  for (long long start = clock64(); clock64() - start < 200000000;) {}
  x[threadIdx.x] = 3;
}"""


@pytest.fixture
def gpu():
    with sidus.Runtime(cpu_workers=2, cuda_devices=1) as runtime:
        if runtime.cuda_devices == 0:
            pytest.skip("there is no CUDA device")
        yield runtime


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy", reason="CuPy is optional")


def slow_threes(gpu, cupy):
    x = gpu.empty("x", 32)
    kernel = cupy.RawKernel(SLOW_FILL, "slow_fill")
    gpu.submit("fill", write(x), cuda=lambda x: kernel((1,), (32,), (cupy.asarray(x),)))
    return x


def test_the_stream_is_known_only_in_a_cuda_body():
    with pytest.raises(sidus.Error, match="outside a CUDA body"):
        sidus.cuda_stream()


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("take", ["asarray", "from_dlpack"])
def test_cupy_takes_arrays_with_no_copy_on_the_tasks_stream(gpu, cupy, order, take):
    values = np.arange(12.0).reshape(3, 4).copy(order)
    x = gpu.borrow("x", values)

    def shift(given, by, amount):
        array = getattr(cupy, take)(given)
        assert (array.data.ptr, array.strides) == (given.address, values.strides)
        assert cupy.cuda.get_current_stream().ptr == sidus.cuda_stream()
        array[1] += cupy.asarray(by)[0] * amount

    gpu.submit("shift", read_write(x), read(slow_threes(gpu, cupy)), read(gpu.value("amount", 2)), cuda=shift)
    gpu.wait()
    assert values[:, 1].tolist() == [1, 11, 9]


@pytest.mark.parametrize("take", ["as_tensor", "from_dlpack"])
def test_pytorch_does_too_even_if_the_body_imports_it(gpu, cupy, take):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("PyTorch is optional")
    y = gpu.empty("y", 32)

    def double(x, y):
        import torch

        source, target = getattr(torch, take)(x), getattr(torch, take)(y)
        assert (target.data_ptr(), torch.cuda.current_stream().cuda_stream) == (
            y.address,
            sidus.cuda_stream(),
        )
        torch.mul(source, 2, out=target)

    for _ in range(2):
        gpu.submit("double", read(slow_threes(gpu, cupy)), write(y), cuda=double)
        assert set(y.get()) == {6}
    assert "torch" in sys.modules


def test_arrays_that_outlive_their_bodies_keep_device_and_pinned_memory(gpu, cupy):
    kept = []

    def keep(x):
        kept.append(cupy.asarray(x)[1:])
        cupy.asarray(x).fill(7)

    x = gpu.empty("x", 1 << 20)
    gpu.submit("keep", write(x), cuda=keep)
    gpu.submit("keep", read(x), cpu=kept.append)
    del x
    gpu.wait()
    gpu.submit("reuse", scratch(1 << 20), cuda=lambda room: cupy.asarray(room).fill(0))
    gpu.submit("reuse", write(gpu.empty("y", 1 << 20)), cpu=lambda y: y.fill(0))
    gpu.close()
    assert [bool((each == 7).all()) for each in kept] == [True, True]
    kept.clear()
    gc.collect()


def test_devices_contribute_to_reductions(gpu, cupy):
    total = gpu.empty("total", 3)
    summed = sidus.Reduction(np.add)
    for _ in range(4):
        gpu.submit("add", reduce(total, summed), cuda=lambda part: cupy.asarray(part).__iadd__(1))
    gpu.submit("add", reduce(total, summed), cpu=lambda part: part.__iadd__(10))
    assert total.get().tolist() == [14] * 3


def test_an_exception_in_a_cuda_body_arrives(gpu):
    with pytest.raises(sidus.TaskError, match="ZeroDivisionError"):
        gpu.submit("unlucky", cuda=lambda: 1 / 0).wait()


def test_a_replay_calls_a_python_body_in_every_round(gpu, cupy):
    x, calls = gpu.borrow("x", np.zeros(4)), []

    def step(x):
        calls.append(None)
        cupy.asarray(x)[...] = cupy.asarray(x) + 1

    gpu.replay(gpu.record(lambda: [gpu.submit("step", read_write(x), cuda=step) for _ in range(2)]), 50)
    assert (x.get()[0], len(calls)) == (100, 100)


def test_a_compiled_cuda_body_gets_the_stream(gpu, cupy):
    import ctypes

    pointers = ctypes.POINTER(ctypes.c_void_p)

    @ctypes.CFUNCTYPE(
        ctypes.c_bool, pointers, ctypes.POINTER(ctypes.c_ssize_t), pointers, pointers, ctypes.c_void_p
    )
    def fill(data, shapes, _strides, _args, stream):
        cupy.cuda.runtime.memsetAsync(data[0], 5, shapes[0], stream)
        return bool(stream)

    x = gpu.empty("x", 9, np.uint8)
    gpu.submit("fill", write(x), cuda=fill)
    assert x.get().tolist() == [5] * 9
