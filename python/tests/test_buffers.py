"""Shapes, types and views."""

import random

import numpy as np
import pytest

import tideline as tl


@pytest.mark.parametrize(
    "dtype",
    [bool, np.int8, np.uint64, tl.half, tl.bfloat16, np.complex64, [("a", "i4"), ("b", "f8")]],
)
def test_values_come_back_from_a_device(rt, dtype):
    values = np.arange(24).astype(dtype).reshape(2, 3, 4)
    x, y = rt.buffer(values), rt.buffer((2, 3, 4), dtype)
    assert (y.shape, y.dtype, y.ndim, y.size, len(y)) == ((2, 3, 4), values.dtype, 3, 24, 2)
    assert rt.download(y).tobytes() == bytes(values.nbytes)
    rt.task().on(rt.device("sim:0")).copy(x, y)
    assert rt.download(y).tobytes() == values.tobytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((4, object), "holds Python objects"),
        ((4, ">f4"), "byte order"),
        ((4, "nonsense"), "is not a NumPy dtype"),
        ((-1, "f4"), "must be an integer from 0"),
        ((2.5, "f4"), "must be an integer from 0"),
        (((2**40, 2**40), "f4"), "larger than any memory"),
        ((2**62, "f8"), "larger than any memory"),
        ((4,), "needs a dtype"),
        (((4, 4),), "needs a dtype"),
        (([1.0, 2.0],), "a list is not an array"),
    ],
)
def test_a_wrong_buffer_is_refused(rt, arguments, message):
    with pytest.raises(tl.Error, match=message):
        rt.buffer(*arguments)


def random_index(rng, shape):
    def item(extent):
        def bound():
            return rng.choice([None, rng.randint(-extent - 1, extent + 1)])

        if extent != 0 and rng.random() < 0.25:
            return rng.randrange(-extent, extent)
        return slice(bound(), bound(), rng.choice([None, None, None, 2, -1]))

    items = [item(extent) for extent in shape]
    cut = rng.randint(0, len(items))
    items[cut : rng.randint(cut, len(items))] = [...]
    if rng.random() < 0.2:
        items.insert(rng.randint(0, len(items)), None)
    return tuple(items)


def has_rows_at_one_stride(offsets):
    """Whether the offsets are equal runs of neighbours, which start at one rising stride."""
    flat = offsets.ravel()
    widths = {int(np.prod(offsets.shape[axis:])) for axis in range(offsets.ndim + 1)}
    for width in widths if flat.size else ():
        rows = flat.reshape(-1, width)
        steps = set(np.diff(rows[:, 0]))
        if (np.diff(rows) == 1).all() and len(steps) <= 1 and all(step >= width for step in steps):
            return True
    return flat.size == 0


def test_a_flag_is_not_true_for_having_a_length(rt):
    flag = rt.buffer(1, bool)
    for view in (flag, flag[0]):
        with pytest.raises(tl.Error, match="no truth value: download it"):
            bool(view)


def test_indexing_agrees_with_numpy(rt):
    rng = random.Random(24)
    values = np.arange(120, dtype=np.int32).reshape(4, 5, 6)
    whole = rt.buffer(values)
    refused = 0
    for _ in range(600):
        view, expected = whole, values
        for _ in range(2):
            key = random_index(rng, expected.shape)
            expected = expected[key]
            if not has_rows_at_one_stride(expected):
                with pytest.raises(tl.Error, match="no view can express"):
                    view[key]
                refused += 1
                break
            view = view[key]
            np.testing.assert_array_equal(rt.download(view), expected, strict=True)
            seen = rt.task().on(rt.device("sim:0")).async_(np.copy, tl.read(view)).get()
            np.testing.assert_array_equal(seen, expected, strict=True)
    assert 50 < refused < 550


def test_the_form_of_an_index_decides_what_a_kernel_gets(rt):
    x = rt.buffer((4, 4), np.int32)
    assert not any(view.is_tile for view in (x, x[1:3], x[1:3, :], x[1], x[1, 1:3], x[None, 0, 1:]))
    assert all(view.is_tile for view in (x[:, 0:4], x[0:1, 1:3], x[:, 2], x[::2], x[:, 0:4][1:]))


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (4, "out of range"),
        ((0, 0, 0), "too many"),
        ([0, 1], "with a list"),
        (True, "with a bool"),
        ((..., ...), "one ellipsis"),
        (slice(None, None, 0), "no valid slice"),
    ],
)
def test_a_wrong_index_is_an_index_error(rt, key, message):
    with pytest.raises(IndexError, match=message) as raised:
        rt.buffer((4, 4), np.int32)[key]
    assert isinstance(raised.value, tl.Error)


def test_other_views(rt):
    values = np.arange(12, dtype=np.int32)
    x = rt.buffer(values)
    assert [list(np.asarray(row)) for row in x.reshape(-1, 6)] == values.reshape(2, 6).tolist()
    assert rt.download(x.slice(2, 3)).tolist() == [2, 3, 4]
    assert rt.download(x.tile(1, 2, 2, 4)).tolist() == [[1, 2], [5, 6]]
    assert rt.download(x.as_(np.uint8)).tolist() == values.view(np.uint8).tolist()
    with pytest.raises(tl.Error, match="12 elements cannot have the shape"):
        x.reshape(5, -1)
    with pytest.raises(tl.Error, match="cannot reshape a tile"):
        x[::2].reshape(2, 3)


def test_uploads_and_downloads_convert_nothing(rt):
    x = rt.buffer((2, 3), np.float32)
    rt.upload(x, np.arange(6, dtype=np.float32).reshape(3, 2).T)
    out = np.empty((2, 3), np.float32)
    assert rt.download(x, out) is out
    assert out.tolist() == [[0, 2, 4], [1, 3, 5]]
    for wrong, message in [
        (np.zeros((2, 3)), "has the type float32, but the array has float64"),
        (np.zeros((3, 2), np.float32), r"has the shape \(2, 3\)"),
        (np.zeros(5, np.float32), "6 elements"),
    ]:
        with pytest.raises(tl.Error, match=message):
            rt.upload(x, wrong)
        with pytest.raises(tl.Error, match=message):
            rt.download(x, wrong)
    with pytest.raises(tl.Error, match="contiguous"):
        rt.download(x, np.zeros((3, 2), np.float32).T)
    with pytest.raises(tl.Error, match="cannot copy float32 to int32"):
        rt.task().copy(x, x.as_(np.int32))
