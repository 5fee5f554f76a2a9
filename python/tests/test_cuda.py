"""Arrays of PyTorch and CuPy on a GPU. Each test is skipped without its library or a GPU."""

import contextlib
import ctypes
import gc
import threading

import numpy as np
import pytest

import tideline as tl

COUNT = 1 << 20


class Torch:
    def __init__(self):
        self.module = pytest.importorskip("torch")
        self.stream = self.module.cuda.Stream()
        self.handle = self.stream.cuda_stream

    def in_stream(self):
        return self.module.cuda.stream(self.stream)

    def full(self, shape, value):
        return self.module.full(shape, value, dtype=self.module.float32, device="cuda")

    def address(self, array):
        return array.data_ptr()

    def record(self):
        event = self.stream.record_event()
        return event, event.cuda_event

    def bytes_in_use(self):
        return self.module.cuda.memory_allocated()


class CuPy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.stream = self.module.cuda.Stream(non_blocking=True)
        self.handle = self.stream.ptr

    def in_stream(self):
        return self.stream

    def full(self, shape, value):
        return self.module.full(shape, value, np.float32)

    def address(self, array):
        return array.data.ptr

    def record(self):
        event = self.stream.record()
        return event, event.ptr

    def bytes_in_use(self):
        return self.module.get_default_memory_pool().used_bytes()


@pytest.fixture
def rt():
    if not any(each.backend == "cuda" and each.devices for each in tl.discover()):
        pytest.skip("there is no CUDA device")
    with tl.Runtime("cuda:0") as runtime:
        yield runtime


@pytest.fixture(params=[Torch, CuPy])
def library(rt, request):
    chosen = request.param()
    with chosen.in_stream():
        yield chosen


@contextlib.contextmanager
def held_back(library):
    """Stops the library's stream meanwhile. Fails if the body waits for it, or for the device."""
    driver, flag = ctypes.CDLL("libcuda.so.1"), ctypes.POINTER(ctypes.c_uint32)()
    assert driver.cuMemAllocHost_v2(ctypes.byref(flag), ctypes.c_size_t(4)) == 0
    flag[0] = 0
    assert driver.cuStreamWaitValue32_v2(ctypes.c_void_p(library.handle), flag, 1, 0) == 0
    rescue = threading.Timer(3, flag.__setitem__, (0, 1))
    rescue.start()
    try:
        yield
        assert flag[0] == 0, "the host waited for the stream"
    finally:
        rescue.cancel()
        rescue.join()
        flag[0] = 1
        library.stream.synchronize()
        driver.cuMemFreeHost(flag)


@pytest.mark.parametrize("is_wrapped", [True, False])
def test_a_round_trip_needs_no_transfer_and_no_wait(rt, program, library, is_wrapped):
    def round_trip(value):
        source, target = library.full((COUNT,), value), library.full((COUNT,), 1)
        x = rt.wrap(source)
        y = rt.wrap(target) if is_wrapped else rt.buffer(COUNT, np.float32)
        rt.task().launch(program.kernel("axpy"), tl.Range(COUNT), 2, x, y)
        result = library.module.from_dlpack(y)
        assert (library.address(result) == library.address(target)) == is_wrapped
        return result * 10, result

    # The first time, each library loads code and takes memory, for which the driver may wait.
    round_trip(0)
    library.stream.synchronize()
    rt.wait_all()
    with held_back(library):
        tenfold, _ = round_trip(3)
    assert bool((tenfold == (70 if is_wrapped else 60)).all())
    assert rt.device("cuda:0").statistics().transfers == 0


def test_events_order_later_uses_of_a_wrapped_array(rt, program, library):
    array, gpu = library.full((COUNT,), 0), rt.device("cuda:0")
    x, y = rt.buffer(np.ones(COUNT, np.float32)), rt.wrap(array)

    def step(array):
        array *= 2
        _event, handle = library.record()
        builder = rt.task().after(tl.cuda.time_point(rt, gpu, handle))
        task = builder.launch(program.kernel("axpy"), tl.Range(COUNT), 1, x, y)
        tl.cuda.stream_wait(rt, gpu, library.handle, task)

    step(array)
    rt.wait_all()
    with held_back(library):
        for _ in range(3):
            step(array)
    assert bool((array == 15).all())


def test_an_array_lives_until_its_tasks_have_ended(rt, library):
    gc.collect()
    before, go = library.bytes_in_use(), tl.make_host_signal()
    copy = rt.buffer(COUNT, np.float32)
    rt.task().after(go.at(1)).copy(rt.wrap(library.full((COUNT,), 4)), copy)
    assert library.bytes_in_use() == before + 4 * COUNT
    go.signal(1)
    assert (rt.download(copy) == 4).all()
    rt.close()
    assert library.bytes_in_use() == before


def test_a_strided_array_is_a_tile_or_is_refused(rt, library):
    array = library.full((8, 8), 0)
    rt.task().fill(rt.wrap(array[2:4, 1:4]), 1).wait()
    assert float(array.sum()) == float(array[2:4, 1:4].sum()) == 6
    with pytest.raises(tl.Error, match="no view can express"):
        rt.wrap(array.T)
    with pytest.raises(tl.Error, match="is on cuda:0: wrap it"):
        rt.buffer(array)


@pytest.mark.filterwarnings("ignore:ExternalStream is deprecated")
def test_a_native_function_runs_the_library_in_its_stream(rt, library):
    x, module = rt.buffer(np.ones(COUNT, np.float32)), library.module

    def triple(context, view):
        stream = module.cuda.ExternalStream(context.cuda_stream())
        with module.cuda.stream(stream) if isinstance(library, Torch) else stream:
            array = module.from_dlpack(view)
            array *= 3

    rt.task().native(triple, tl.read_write(x))
    assert (rt.download(x) == 3).all()


def test_a_wrapped_array_is_split_among_the_parts_of_a_gpu(library):
    with tl.Runtime("cuda:0/4") as parts:
        kernel = parts.compile("kernel void main(global float* x) { x[get_global_id(0)] += 1; }")
        x = parts.wrap(library.full((COUNT,), 1))
        for _ in range(3):
            builder = parts.task().split(parts.devices())
            builder.launch(kernel.kernel(), tl.Range(COUNT), tl.read_write(x, tl.part))
        assert bool((library.module.from_dlpack(x) == 4).all())
