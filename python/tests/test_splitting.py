"""Split launches and reductions."""

import numpy as np
import pytest

import tideline as tl


def smoothed(values, steps):
    for _ in range(steps):
        padded = np.pad(values, ((1, 1), (0, 0)), "edge")
        values = (padded[:-2] + padded[2:]) / 2
    return values


@pytest.mark.parametrize("is_recorded", [False, True])
def test_only_halos_move_between_the_steps_of_a_stencil(rt, program, is_recorded):
    values = np.random.default_rng(1).random((64, 16), np.float32)
    u, v, sims = rt.buffer(values), rt.buffer(values.shape, np.float32), rt.devices()[1:]

    def two_steps(target):
        for old, new in (u, v), (v, u):
            accesses = tl.read(old, tl.halo(1)), tl.write(new, tl.part, tl.discard)
            target.task().split(sims).launch(program.kernel("smooth"), tl.Range(16, 64), *accesses)

    graph = rt.graph()
    two_steps(graph)
    plan, moved = graph.compile(), []
    for _ in range(8):
        plan.run() if is_recorded else two_steps(rt)
        rt.wait_all()
        moved.append(sum(sim.statistics().transfer_bytes for sim in sims))
    assert moved[-1] - moved[-2] == 4 * values[0].nbytes
    np.testing.assert_allclose(rt.download(u), smoothed(values, 16), rtol=1e-6)


@pytest.mark.parametrize(("shape", "chunks"), [(tl.Range(96), 3), (tl.Range(96, 1), 1)])
def test_a_range_is_cut_along_the_last_extent_that_was_given(rt, program, shape, chunks):
    x, y = rt.buffer(np.ones(96, np.float32)), rt.buffer(96, np.float32)
    rt.start_trace()
    accesses = tl.read(x, tl.part), tl.read_write(y, tl.part)
    rt.task("cut").split(rt.devices()).launch(program.kernel("axpy"), shape, 2, *accesses)
    rt.wait_all()
    assert sum(span.name.startswith("cut") for span in rt.stop_trace().spans) == chunks
    assert (rt.download(y) == 2).all()


def test_devices_can_be_left_to_tideline_or_narrowed(rt, program):
    x, y = rt.buffer(np.ones(128, np.float32)), rt.buffer(128, np.float32)
    sims, axpy = rt.devices()[1:], program.kernel("axpy")
    rt.task().split().launch(axpy, tl.Grid(2), 1, tl.read(x), tl.read_write(y, tl.part))
    assert rt.task().on(sims).launch(axpy, tl.Range(128), 1, x, y).device() in sims
    assert (rt.download(y) == 2).all()
    with pytest.raises(tl.Error, match="twice"):
        rt.task().split([sims[0], sims[0]])
    with tl.Runtime("cpu") as other, pytest.raises(tl.Error, match="another runtime's"):
        rt.task().on(other.devices())


def sum_rows(rt, program, starts, own_values):
    sums = rt.buffer(len(starts) - 1, np.int32)
    rt.task().split(rt.devices()).launch(
        program.kernel("sum_rows"),
        tl.Range(len(sums)),
        tl.read(rt.buffer(starts)),
        tl.read(rt.buffer(np.ones(starts[-1], np.int32)), tl.part_by(own_values)),
        tl.write(sums, tl.part),
    )
    return rt.download(sums)


def test_a_python_function_gives_the_parts(rt, program):
    starts = np.cumsum(np.arange(31), dtype=np.int32)
    sums = sum_rows(rt, program, starts, lambda b, e: (starts[b], starts[e] - starts[b]))
    assert sums.tolist() == list(range(1, 31))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda b, e: 1 / 0, ZeroDivisionError, "division"),
        (lambda b, e: b, tl.Error, r"must return \(offset, count\)"),
        (lambda b, e: (b, -1), tl.Error, "the count of a part must be an integer"),
        (lambda b, e: (b, 1000), tl.Error, "1000"),
        (3, tl.Error, "cannot call an int"),
    ],
)
def test_a_wrong_part_function_submits_nothing(rt, program, function, error, message):
    with pytest.raises(error, match=message):
        sum_rows(rt, program, np.arange(31, dtype=np.int32), function)
    rt.wait_all()


def test_a_write_with_no_part_is_refused(rt, program):
    x, y = rt.buffer(8, np.float32), rt.buffer(8, np.float32)
    with pytest.raises(tl.Error, match=r"test_splitting.py:\d+.*part"):
        rt.task().split().launch(program.kernel("axpy"), tl.Range(8), 1, x, y)
    with pytest.raises(tl.Error, match="a halo must be an integer from 0"):
        tl.halo(-1)


def test_chunks_and_calls_reduce_into_one_total(rt, program):
    x, total = rt.buffer(np.arange(1000, dtype=np.int32)), rt.buffer(np.int32([7]))
    accesses = tl.read(x, tl.part), tl.reduce(total)
    rt.task().split(rt.devices()).launch(program.kernel("add_up"), tl.Range(1000), *accesses)
    rt.task().call(lambda partial: np.add(partial, 3, out=partial), tl.reduce(total))
    assert rt.download(total)[0] == 499500 + 7 + 3


@pytest.mark.parametrize(
    ("dtype", "op", "combine"),
    [
        (np.int8, tl.Reduction.kMin, np.minimum),
        (np.uint8, tl.Reduction.kMax, np.maximum),
        (np.float64, tl.Reduction.kProduct, np.multiply),
    ],
)
def test_a_reduction_has_the_type_and_the_shape_of_its_view(rt, dtype, op, combine):
    expected, given = np.full((3, 4), 5, dtype), np.array([[-3, 9], [2, -100]]).astype(dtype)
    x = rt.buffer(expected)
    rt.task().call(lambda partial: combine(partial, given, out=partial), tl.reduce(x[1:, 1:3], op))
    expected[1:, 1:3] = combine(expected[1:, 1:3], given)
    assert (rt.download(x) == expected).all()


@pytest.mark.parametrize("dtype", [bool, tl.half, tl.bfloat16, np.complex64, "i4,i4"])
def test_other_types_cannot_be_reduced(rt, dtype):
    with pytest.raises(tl.Error, match="a reduction is of integers, float32 or float64"):
        tl.reduce(rt.buffer(1, dtype))
