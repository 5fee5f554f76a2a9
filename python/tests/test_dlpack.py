"""Arrays of other libraries on the host, in both directions."""

import weakref

import numpy as np
import pytest

import tideline as tl


class Producer:
    """An array of another library, which speaks only version 0 of the protocol."""

    def __init__(self, array, place=(1, 0)):
        self.array, self.place = array, place

    def __dlpack__(self, *, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.place


@pytest.mark.parametrize("adapt", [lambda array: array, Producer])
def test_a_wrapped_array_is_used_in_place(rt, adapt):
    array = np.zeros((4, 6), np.int32)
    x = rt.wrap(adapt(array))
    address = rt.task().on(rt.device("cpu")).async_(lambda a: a.ctypes.data, tl.read(x))
    assert address.get() == array.ctypes.data
    rt.task().on(rt.device("sim:0")).fill(x[1:3, 2:4], 7).wait()
    assert array.sum() == 28
    assert (array[1:3, 2:4] == 7).all()
    assert np.shares_memory(np.from_dlpack(x), array)


def test_a_strided_array_is_a_tile(rt):
    array = np.zeros((4, 6), np.int32)
    x = rt.wrap(array[1:, 1:3])
    assert x.is_tile
    rt.task().on(rt.device("sim:1")).fill(x, 1).wait()
    assert array.sum() == array[1:, 1:3].sum() == 6


def read_only():
    array = np.zeros(4)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (read_only(), "read-only"),
        (np.zeros((3, 4)).T, "no view can express"),
        (np.zeros(4)[::-1], "no view can express"),
        (np.zeros((4, 4, 4))[:, :2, :2], "no view can express"),
        (np.zeros(4, ">f4"), "cannot be shared.*byte order"),
        (np.zeros(4, object), "cannot be shared"),
        (np.zeros(17, np.uint8)[1:].view(np.float32), "not aligned"),
        ([1.0], "a list is not an array"),
        (Producer(np.zeros(4), (2, 0)), "cannot use memory on cuda:0"),
        (Producer(np.zeros(4), (10, 0)), "DLPack's type 10"),
    ],
)
def test_an_array_that_cannot_be_shared_is_refused(rt, array, message):
    with pytest.raises(tl.Error, match=message):
        rt.wrap(array)


def test_buffer_copies_from_any_producer(rt):
    assert rt.download(rt.buffer(Producer(np.arange(6)[::2]))).tolist() == [0, 2, 4]
    assert rt.download(rt.buffer(read_only())).tolist() == [0, 0, 0, 0]


def test_an_array_lives_as_long_as_tasks_use_it(rt):
    array = np.arange(1 << 16)
    alive = weakref.ref(array)
    go = tl.make_host_signal()
    copy = rt.buffer(array.shape, array.dtype)
    rt.task().on(rt.device("sim:0")).after(go.at(1)).copy(rt.wrap(array), copy)
    del array
    assert alive() is not None
    go.signal(1)
    assert rt.download(copy)[-1] == (1 << 16) - 1
    rt.close()
    assert alive() is None


def test_an_idle_array_goes_with_its_buffer(rt):
    array = np.zeros(4)
    alive = weakref.ref(array)
    x = rt.wrap(array)
    del array, x
    rt.close()
    assert alive() is None


def test_an_exclusive_array_is_current_after_a_write_back(rt):
    array = np.zeros(8, np.int32)
    x = rt.wrap(array, tl.exclusive)
    sim = rt.device("sim:0")
    for value in range(3):
        rt.task().on(sim).fill(x, value).wait()
    assert sim.statistics().transfers == 0
    rt.write_back(x).wait()
    assert (array == 2).all()


def test_a_buffer_goes_out_with_no_copy(rt):
    x = rt.buffer((4, 4), np.float32)
    rt.task().on(rt.device("sim:0")).fill(x, 1.5)
    assert x.__dlpack_device__() == (1, 0)
    whole, tile = np.from_dlpack(x), np.from_dlpack(x[1:3, 1:3])
    assert (whole == 1.5).all()
    assert np.shares_memory(whole, tile)
    assert not np.shares_memory(whole, np.from_dlpack(x, copy=True))

    # The device's copy is stale now, so its next task sees the change.
    tile[...] = 0
    assert rt.task().on(rt.device("sim:0")).async_(np.sum, tl.read(x)).get() == 18
    del x
    rt.close()
    assert whole.sum() == 18


def test_what_went_out_can_be_wrapped_again(rt):
    def incremented(array):
        x = rt.wrap(array)
        rt.task().on(rt.device("sim:0")).call(lambda a: np.add(a, 1, out=a), tl.read_write(x))
        return np.from_dlpack(x)

    assert incremented(incremented(np.zeros(3))).tolist() == [2, 2, 2]


def test_types_that_numpy_lacks_pass_through(rt):
    x = rt.buffer(4, tl.bfloat16)
    rt.task().fill(x, 1.0)
    with tl.Runtime("cpu") as other:
        y = other.wrap(x)
        assert y.dtype == tl.bfloat16
        assert other.download(y.as_(np.uint16)).tolist() == [0x3F80] * 4


def test_empty_arrays_pass_through(rt):
    assert np.from_dlpack(rt.wrap(np.zeros((0, 3)))).shape == (0, 3)
    assert rt.task().async_(np.shape, tl.read(rt.buffer((2, 0), np.int8))).get() == (2, 0)


def test_an_export_raises_the_failure_of_a_writer(rt):
    x = rt.buffer(4, np.int32)
    rt.task("broken").call(lambda _: 1 / 0, tl.write(x))
    with pytest.raises(tl.Error, match=r"broken.*ZeroDivisionError"):
        np.from_dlpack(x)
    with pytest.raises(BufferError, match="cannot describe"):
        np.from_dlpack(rt.buffer(1, [("a", "i4")]))
