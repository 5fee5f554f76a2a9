"""Python functions as tasks: their arguments, failures and order."""

import inspect
import pickle
import threading
import traceback
import weakref

import numpy as np
import pytest

import tideline as tl


def next_line():
    return inspect.currentframe().f_back.f_lineno + 1


def test_a_call_gets_arrays_and_other_objects(rt):
    x, y = rt.buffer(np.arange(6.0).reshape(2, 3)), rt.buffer((2, 3), np.float64)
    token = object()

    def scale(source, given, target, factor):
        assert given is token
        assert not source.flags.writeable
        target[...] = factor * source

    rt.task().call(scale, tl.read(x), token, tl.write(y, tl.discard), 2)
    assert rt.download(y).tolist() == [[0, 2, 4], [6, 8, 10]]
    with pytest.raises(tl.Error, match=r"read\(\), write\(\) or read_write\(\)"):
        rt.task().call(print, x)
    with pytest.raises(tl.Error, match="cannot call an int"):
        rt.task().call(3)


def test_a_task_releases_its_objects_before_it_ends(rt):
    argument = np.zeros(1)
    alive = weakref.ref(argument)
    task = rt.task().call(len, argument)
    del argument
    task.wait()
    assert alive() is None


@pytest.mark.parametrize("how", [(), (tl.snapshot,)])
def test_an_array_that_outlives_its_call_keeps_the_hosts_memory(rt, how):
    x = rt.buffer(np.arange(1 << 20))
    kept = rt.task().on(rt.device("cpu")).async_(lambda a: a, tl.read(x, *how)).get()
    rt.wait_all()
    rt.download(rt.buffer(np.zeros(1 << 20)))
    del x
    rt.close()
    assert kept[-1] == (1 << 20) - 1


def test_an_exception_keeps_its_traceback(rt):
    def parse():
        raise ValueError("bad input")

    line = next_line()
    task = rt.task("parse").on(rt.device("cpu")).call(parse)
    skipped = rt.task().after(task).call(print)
    for waited in task, skipped:
        with pytest.raises(tl.Error) as raised:
            waited.wait()
        error = raised.value
        assert f'task "parse" (test_tasks.py:{line}) on cpu: ValueError: bad input' in str(error)
        assert error.code == tl.ErrorCode.kTaskFailed
        assert isinstance(error.__cause__, ValueError)
        assert traceback.extract_tb(error.__cause__.__traceback__)[-1].name == "parse"
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.code) == (tl.Error, str(error), error.code)


def test_a_coroutine_function_fails_its_task(rt):
    async def forgotten():
        pass

    with pytest.raises(tl.Error, match="cannot run a coroutine"):
        rt.task().async_(forgotten).get()


def test_a_generator_function_fails_a_task_that_has_no_future(rt):
    def numbers():
        yield 1

    with pytest.raises(tl.Error, match="cannot run a generator"):
        rt.task().call(numbers).wait()
    assert list(rt.task().async_(numbers).get()) == [1]


def test_a_task_may_hold_the_last_reference_to_its_runtime(run_python):
    process = run_python("""
        go, done = tl.make_host_signal(), tl.make_host_signal()
        def start():
            rt = tl.Runtime("cpu")
            rt.task().after(go.at(1)).signals(done.at(1)).call(lambda: rt.devices())
        start()
        go.signal(1)
        print(done.wait(1))
    """)
    assert (process.returncode, process.stdout, process.stderr) == (0, "True\n", "")


def test_even_an_exit_only_fails_its_task(rt):
    def leave():
        raise SystemExit(3)

    rt.task().call(leave)
    with pytest.raises(tl.Error, match="SystemExit: 3"):
        rt.wait_all()


@pytest.mark.parametrize("wait", ["task", "timeout", "signal", "any", "download", "all", "close"])
def test_a_wait_lets_python_tasks_run(rt, wait):
    x, done, ran = rt.buffer(1, np.int32), tl.make_host_signal(), []
    task = rt.task().signals(done.at(1)).call(lambda _: ran.append(sum(range(10**5))), tl.write(x))
    {
        "task": task.wait,
        "timeout": lambda: task.wait(1000),
        "signal": lambda: done.wait(1),
        "any": lambda: tl.wait_any([done.at(1)]),
        "download": lambda: rt.download(x),
        "all": rt.wait_all,
        "close": rt.close,
    }[wait]()
    assert ran


def test_tasks_submit_and_wait_for_tasks(rt):
    def fibonacci(n):
        if n < 2:
            return n
        parts = [rt.task().async_(fibonacci, n - back) for back in (1, 2)]
        return sum(part.get() for part in parts)

    assert rt.task().async_(fibonacci, 8).get() == 21


def test_threads_share_a_runtime_under_back_pressure():
    with tl.Runtime("cpu,sim:0", max_pending=8) as rt:
        total = rt.buffer(1, np.int64)

        def submit():
            for _ in range(300):
                rt.task().call(lambda a: np.add(a, 1, out=a), tl.read_write(total))

        threads = [threading.Thread(target=submit) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert rt.download(total)[0] == 900


def test_a_worker_keeps_its_thread_local_data():
    with tl.Runtime("cpu", threads=1) as rt:
        local = threading.local()
        rt.task().call(setattr, local, "value", 7).wait()
        assert rt.task().async_(getattr, local, "value").get() == 7


def test_signals_order_tasks(rt):
    go, done = tl.make_host_signal(), tl.make_host_signal()
    line = next_line()
    task = rt.task("held").after(go.at(2)).after(None).signals(done.at(1)).call(int)
    go.signal(1)
    assert not task.wait(0.01)
    assert not task.done()
    assert not done.wait(1, timeout=0)
    assert tl.wait_any([done.at(1)], 0) is None
    assert f'"held" (test_tasks.py:{line})' in rt.explain()
    go.signal(2)
    assert tl.wait_any([go.at(3), done.at(1)]) == 1
    assert done.value() == 1


def test_a_failed_signal_gives_its_cause(rt):
    signal, cause = tl.make_host_signal(), OSError("no disk")
    task = rt.task().after(signal.at(1)).call(int)
    signal.fail(cause)
    with pytest.raises(tl.Error, match="OSError: no disk") as raised:
        task.wait()
    assert raised.value.__cause__ is cause


def test_a_cycle_is_an_error(rt):
    signal = tl.make_host_signal()
    task = rt.task().after(signal.at(1)).signals(signal.at(1)).call(int)
    with pytest.raises(tl.Error) as raised:
        task.wait()
    assert raised.value.code == tl.ErrorCode.kDeadlock
    task.cancel()


def test_cancellation(rt):
    started = tl.make_host_signal()

    def search():
        started.signal(1)
        while not tl.this_task.cancel_requested():
            pass

    running = rt.task().call(search)
    clean_up = rt.task().after(running).always().async_(lambda: "clean")
    started.wait(1)
    assert not running.cancel()
    with pytest.raises(tl.Error) as raised:
        running.wait()
    assert raised.value.code == tl.ErrorCode.kCancelled
    assert clean_up.get() == "clean"


def test_a_deferred_task_ends_when_it_is_told(rt):
    deferred, x = tl.make_host_signal(), rt.buffer(1, np.int32)
    held = []

    def start(array):
        held.extend([array, tl.this_task.defer("the disk")])
        deferred.signal(1)

    task = rt.task().call(start, tl.write(x))
    deferred.wait(1)
    array, completion = held
    assert not task.done()
    array[0] = 9
    completion.finish()
    assert rt.download(x)[0] == 9


def test_a_native_function_gets_its_context(rt):
    x = rt.buffer(2, np.int32)

    def work(context, array, value):
        array[:] = value + len(context.device())
        with pytest.raises(tl.Error, match="no cuda device"):
            context.cuda_stream()

    rt.task().on(rt.device("sim:1")).native(work, tl.write(x), 1)
    assert rt.download(x).tolist() == [6, 6]


def test_objects_outlive_a_closed_runtime():
    with tl.Runtime("cpu") as rt:
        x, cpu, builder, graph = rt.buffer(1, np.int32), rt.device("cpu"), rt.task(), rt.graph()
        plan, task = graph.compile(), rt.task().async_(lambda: 5)
    assert task.get() == 5
    for use in rt.task, cpu.name, plan.run, graph.task, x.__dlpack__, lambda: builder.fill(x, 1):
        with pytest.raises(tl.Error, match=r"closed|destroyed"):
            use()


def test_objects_keep_their_runtime():
    x = tl.Runtime("cpu").buffer(np.arange(3))
    assert np.asarray(x).tolist() == [0, 1, 2]
    with pytest.raises(tl.Error, match="another runtime's"):
        tl.Runtime("cpu").task().on(tl.Runtime("cpu").device("cpu"))
