"""Graphs, parameters and plans."""

import numpy as np
import pytest

import tideline as tl


def test_a_plan_takes_parameters_and_other_buffers(rt, program):
    x, y, other = (rt.buffer(np.full(8, value, np.float32)) for value in (1, 0, 100))
    graph = rt.graph()
    factor, count = graph.param(2), graph.param(8, max=8)
    graph.task().launch(program.kernel("axpy"), tl.Range(count), factor, tl.read(x), y)
    plan = graph.compile(check=True, policy=tl.Policy.kHeft, replay=tl.ReplayOptions())
    plan.run()
    plan.run(tl.bind(factor, 0.5), tl.bind(count, 2))
    rt.task("again").run(plan, tl.bind(y, other))
    assert rt.download(y).tolist() == [2.5] * 2 + [2] * 6
    assert rt.download(other).tolist() == [102] * 8
    for wrong, message in [
        (lambda: tl.bind(factor, 1e300), "float32, which cannot hold"),
        (lambda: tl.bind(factor, np.float64(1)), "but a numpy.float64 was given"),
        (lambda: tl.bind(y, y.as_(np.int32)), "cannot be bound to one of int32"),
        (lambda: plan.run(tl.bind(count, 9)), "9"),
        (lambda: plan.run(tl.bind(count, -1)), "param"),
        (lambda: plan.run(factor), "results of bind"),
        (lambda: graph.param(9, 8), "9"),
        (lambda: graph.param("text"), "a number or a NumPy scalar"),
    ]:
        with pytest.raises(tl.Error, match=message):
            wrong()


def test_a_recorded_call_runs_each_time(rt):
    x, seen = rt.buffer(np.arange(8)), []
    graph = rt.graph()
    offset, count, typed = graph.param(0, 6), graph.param(2, 2), graph.param(np.float32(1))

    def note(window, *values):
        seen.append((window.tolist(), *map(type, values)))

    graph.task().call(note, tl.read(x.window(offset, count)), offset, typed)
    plan = graph.compile()
    plan.run()
    plan.run(tl.bind(offset, 5), tl.bind(count, 1))
    rt.wait_all()
    assert seen == [([0, 1], int, np.float32), ([5], int, np.float32)]


def test_a_plan_repeats_until_its_flag_is_set(rt, program):
    count, is_done = rt.buffer(1, np.int32), rt.buffer(1, np.int32)
    graph = rt.graph()
    graph.task().launch(program.kernel("count_to"), tl.Range(1), count, tl.write(is_done), 7)
    plan = graph.compile()
    assert plan.repeat_until(is_done, 100).run().rounds() == (7, True)
    assert rt.download(count)[0] == 7
    assert plan.repeat(3).run().rounds() == tl.RoundCount(count=3, converged=False)
    assert rt.download(count)[0] == 10


def test_a_graph_has_loops_and_conditions(rt, program):
    count, is_done, marks = (rt.buffer(size, np.int32) for size in (1, 1, 2))
    inner, outer = rt.graph(), rt.graph()
    inner.task().launch(program.kernel("count_to"), tl.Range(1), count, tl.write(is_done), 5)
    outer.task().repeat_until(is_done, 4).run(inner)
    outer.task().when(is_done).fill(marks[:1], 1)
    outer.task().unless(is_done).fill(marks[1:], 1)
    plan = outer.compile()
    plan.run()
    assert (rt.download(count)[0], rt.download(marks).tolist()) == (4, [0, 1])
    plan.run()
    assert (rt.download(count)[0], rt.download(marks).tolist()) == (5, [1, 1])


def test_the_round_is_an_argument_and_moves_a_window(rt, program):
    graph, log, seen = rt.graph(), rt.buffer(4, np.uint32), []
    entry = log.window(graph.round(), 1)
    graph.task().launch(program.kernel("store_uint"), tl.Range(1), tl.write(entry), graph.round())
    graph.task().call(seen.append, graph.round())
    graph.compile().repeat(4).run().wait()
    assert rt.download(log).tolist() == seen == [0, 1, 2, 3]


def test_graphs_nest_with_scratch_and_edges(rt):
    inner, outer, order = rt.graph(), rt.graph(), []
    out, scratch, value = (
        rt.buffer((2, 2), np.int64),
        inner.scratch((2, 2), np.int64),
        inner.param(1),
    )
    inner.task().call(lambda a, number: a[0].fill(number), tl.read_write(scratch), value)
    inner.task().copy(scratch, out)
    given = outer.param(4)
    nested = outer.task().run(inner, tl.bind(value, given))
    last = outer.task().call(order.append, "last")
    outer.precede(outer.task().after(nested).call(order.append, "first"), last)
    outer.compile().run(tl.bind(given, 5)).wait()
    assert rt.download(out).tolist() == [[5, 5], [0, 0]]
    assert order == ["first", "last"]


def test_a_plan_describes_itself(rt):
    graph, sim = rt.graph(), rt.device("sim:1")
    graph.task("clear").on(sim).fill(rt.buffer(1024, np.int32), 0)
    plan = graph.compile()
    plan = graph.compile(profile=plan.profile())
    (task,), (piece,) = plan.layout().tasks, plan.layout().pieces
    assert (task.name, task.file, piece.device) == ("clear", __file__, sim)
    assert plan.peak_memory(sim) >= 4096
    assert all("clear" in text for text in (plan.describe(), plan.dot(), graph.dot()))
