"""Awaiting tasks and time points."""

import asyncio
import threading

import numpy as np
import pytest

import tideline as tl


def test_the_loop_runs_while_many_tasks_are_awaited(rt):
    async def main():
        go, threads = tl.make_host_signal(), threading.active_count()
        futures = [rt.task().after(go.at(1)).async_(int, text) for text in map(str, range(2000))]
        gathered = asyncio.gather(*futures)
        await asyncio.sleep(0)
        assert threading.active_count() == threads
        go.signal(1)
        return await gathered

    assert asyncio.run(main()) == list(range(2000))


def test_an_awaited_run_has_written_its_wrapped_array(rt):
    array, graph = np.zeros(4), rt.graph()
    graph.task().on(rt.device("sim:0")).fill(rt.wrap(array), 3)

    async def main():
        go = tl.make_host_signal()
        asyncio.get_running_loop().call_soon(go.signal, 1)
        assert await rt.task().after(go.at(1)).run(graph.compile()) is None
        assert array.sum() == 12

    asyncio.run(main())


def test_failures_and_cancellations_are_raised(rt):
    async def main():
        go, loop = tl.make_host_signal(), asyncio.get_running_loop()
        loop.call_soon(go.signal, 1)
        with pytest.raises(tl.Error, match="ZeroDivisionError"):
            await rt.task().after(go.at(1)).call(lambda: 1 / 0)
        held = rt.task().after(go.at(2)).call(int)
        loop.call_soon(held.cancel)
        with pytest.raises(tl.Error, match="cancelled"):
            await held
        loop.call_soon(go.fail, OSError("lost"))
        await go.at(1)
        with pytest.raises(tl.Error, match="lost"):
            await go.at(2)

    asyncio.run(main())


def test_a_timeout_leaves_the_task_alone(rt):
    go = tl.make_host_signal()
    future = rt.task().after(go.at(1)).async_(lambda: 7)

    async def wait(timeout):
        return await asyncio.wait_for(future, timeout)

    with pytest.raises(TimeoutError):
        asyncio.run(wait(0.01))
    go.signal(1)
    assert asyncio.run(wait(None)) == 7


@pytest.mark.parametrize("kind", ["task", "split", "run"])
def test_a_withdrawal_ends_the_await_at_once(rt, program, kind):
    x, never, graph = rt.buffer((4, 4), np.float32), tl.make_host_signal(), rt.graph()
    graph.task().fill(x, 1)
    held = rt.task().after(never.at(1))
    if kind == "split":
        accesses = tl.read(rt.buffer((4, 4), np.float32)), tl.write(x, tl.part)
        task = held.split(rt.devices()).launch(program.kernel("smooth"), tl.Range(4, 4), *accesses)
    else:
        task = held.fill(x, 1) if kind == "task" else held.run(graph.compile())

    async def main():
        asyncio.get_running_loop().call_soon(task.withdraw)
        async with asyncio.timeout(20):
            await task

    asyncio.run(main())
    assert not rt.download(x).any()
    never.signal(1)
