"""Work that depends on data: conditions, sizes, snapshots, withdrawals and children."""

import asyncio
import decimal
import sys

import numpy as np
import pytest

import tideline as tl


@pytest.mark.parametrize("is_set", [False, True])
def test_a_condition_is_read_at_the_tasks_turn(rt, is_set):
    flag, x, go = rt.buffer(1, bool), rt.buffer(2, np.int32), tl.make_host_signal()
    rt.task().after(go.at(1)).fill(flag, is_set)
    rt.task().when(flag).fill(x[:1], 1)
    future = rt.task().unless(flag).async_(lambda a: a.fill(1) or "ran", tl.write(x[1:]))
    go.signal(1)
    assert rt.download(x).tolist() == [is_set, not is_set]
    if is_set:
        with pytest.raises(tl.Error, match="no value"):
            future.get()
    else:
        assert future.get() == "ran"


def test_a_range_takes_its_size_from_a_buffer(rt, program):
    x, y = rt.buffer(np.ones(4, np.float32)), rt.buffer(4, np.float32)
    count, axpy = rt.buffer(np.uint32([3])), program.kernel("axpy")
    rt.task().launch(axpy, tl.Range.from_(count, 4), 1, x, y)
    assert rt.download(y).tolist() == [1, 1, 1, 0]
    with pytest.raises(tl.Error, match="3"):
        rt.task().launch(axpy, tl.Range.from_(count, 2), 1, x, y).wait()
    with pytest.raises(tl.Error, match="is a uint32, but the buffer has int32"):
        tl.Range.from_(count.as_(np.int32), 4)


def test_a_writer_does_not_wait_for_the_reader_of_a_snapshot(rt):
    x, written = rt.buffer(np.arange(12).reshape(3, 4)), tl.make_host_signal()

    def save(array):
        written.wait(1)
        return array.tolist()

    saved = rt.task().on(rt.device("cpu")).async_(save, tl.read(x[1:, 1:3], tl.snapshot))
    rt.task().signals(written.at(1)).fill(x, 0)
    assert saved.get() == [[5, 6], [9, 10]]


def test_a_withdrawn_task_spoils_nothing(rt):
    x, go = rt.buffer(np.int32([5])), tl.make_host_signal()
    task = rt.task().after(go.at(1)).fill(x, 0)
    assert task.withdraw()
    task.wait()
    assert rt.download(x)[0] == 5
    assert not task.withdraw()
    go.signal(1)


def test_children_take_the_place_of_a_parent_that_delegates(rt):
    x = rt.buffer(8, np.int64)

    def number(view, first):
        if len(view) == 1:
            rt.task().fill(view, first)
            return
        half = len(view) // 2
        for part, start in (view[:half], first), (view[half:], first + half):
            rt.task().delegates(tl.write(part)).call(lambda p=part, s=start: number(p, s))

    rt.task().delegates(tl.write(x)).call(lambda: number(x, 0))
    assert rt.download(x).tolist() == list(range(8))


def test_a_chain_of_waiting_tasks_is_not_limited_as_recursion_is():
    with tl.Runtime("cpu", threads=1) as rt:

        def count(left):
            return rt.task().async_(count, left - 1).get() + 1 if left else 0

        assert rt.task().async_(count, 1500).get() == 1500


def test_a_task_inherits_no_state_from_the_task_that_waits_for_it():
    with tl.Runtime("cpu", threads=1) as rt:

        def inner():
            return decimal.getcontext().prec, sys.exception(), asyncio.run(asyncio.sleep(0, "ran"))

        async def outer():
            with decimal.localcontext(prec=3):
                try:
                    raise KeyError
                except KeyError:
                    return rt.task().async_(inner).get(), decimal.getcontext().prec

        assert rt.task().async_(lambda: asyncio.run(outer())).get() == ((28, None, "ran"), 3)
