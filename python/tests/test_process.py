"""Ctrl-C, exits and forks. Each program runs in an interpreter of its own."""

import signal

import pytest

import tideline as tl


def test_ctrl_c_interrupts_every_wait(run_python):
    process = run_python("""
        rt, go = tl.Runtime("cpu,sim:0"), tl.make_host_signal()
        x = rt.buffer(4, np.int32)
        graph = rt.graph()
        graph.task().copy(x, rt.buffer(4, np.int32))
        task = rt.task().async_(lambda a: (go.wait(1), a.fill(7)), tl.write(x))
        # The timer raises what Ctrl-C raises.
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        waits = [task.wait, lambda: task.wait(1000), task.get, lambda: go.wait(1), rt.wait_all,
                 lambda: tl.wait_any([go.at(1)]), lambda: rt.download(x), x.__dlpack__,
                 graph.compile().profile, rt.close]
        for wait in waits:
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.02)
                wait()
            except KeyboardInterrupt:
                print("interrupted")
        go.signal(1)
        print(rt.download(x))
    """)
    assert (process.stdout, process.stderr) == ("interrupted\n" * 10 + "[7 7 7 7]\n", "")


def test_one_ctrl_c_leaves_a_with_block(run_python):
    process = run_python("""
        go = tl.make_host_signal()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            with tl.Runtime("cpu") as rt:
                task = rt.task().async_(go.wait, 1, 20)
                signal.setitimer(signal.ITIMER_REAL, 0.02)
                task.wait()
        except KeyboardInterrupt:
            print(task.done())
            go.signal(1)
            print(rt.task().after(task).async_(str, "open").get())
    """)
    assert (process.stdout, process.stderr) == ("False\nopen\n", "")


def test_ctrl_c_in_a_with_block_closes_an_idle_runtime():
    with pytest.raises(KeyboardInterrupt), tl.Runtime("cpu") as rt:
        raise KeyboardInterrupt
    with pytest.raises(tl.Error, match="closed"):
        rt.wait_all()


def test_an_exit_runs_pending_tasks_and_cancels_what_cannot_run(run_python):
    process = run_python("""
        rt, never = tl.Runtime("cpu,sim:0"), tl.make_host_signal()
        x = rt.wrap(np.zeros(1))
        def search(a):
            while not tl.this_task.cancel_requested():
                time.sleep(0.001)
            rt.task().call(print, "child").wait()
        rt.task().call(search, tl.write(x))
        for _ in range(20):
            rt.task().on(rt.device("sim:0")).call(lambda a: np.add(a, 1, out=a), tl.read_write(x))
        last = rt.task().call(print, tl.read(x))
        held = rt.task("held").after(never.at(1)).call(print, "never")
        rt.task().after(held).after(last).always().call(print, "clean")
    """)
    assert (process.returncode, process.stdout) == (0, "child\n[20.]\nclean\n")
    assert 'task "held" (<string>:13)' in process.stderr
    assert "never ran" in process.stderr


ENDLESS_WORK = """
    rt, never, started = tl.Runtime("cpu", threads=4), tl.make_host_signal(), threading.Barrier(4)
    def spin(a):
        while True:
            a += 1
    def poll():
        while not never.wait(1, 0.001):
            pass
    rt.task("spin").call(lambda a: (started.wait(), spin(a)), tl.write(rt.wrap(np.zeros(9))))
    rt.task().call(lambda: (started.wait(), poll()))
    blocked = rt.task().call(lambda: (started.wait(), threading.Event().wait()))
    rt.task().after(blocked).call(print, "never")
    threading.Thread(target=poll, daemon=True).start()
    started.wait()
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [("raise SystemExit(3)", 3), ("raise KeyboardInterrupt", -signal.SIGINT)],
)
def test_an_exit_abandons_tasks_that_do_not_end(run_python, ending, status):
    process = run_python(f"{ENDLESS_WORK}    {ending}")
    assert (process.returncode, process.stdout) == (status, "")
    assert ("KeyboardInterrupt" if status < 0 else 'task "spin"') in process.stderr


def test_a_forked_child_gets_an_error_and_can_exit(run_python):
    process = run_python("""
        rt = tl.Runtime("cpu")
        x = rt.wrap(np.zeros(4))
        rt.task().call(len, tl.read(x)).wait()
        if os.fork() == 0:
            try:
                rt.download(x)
            except tl.Error:
                raise SystemExit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert (process.returncode, process.stdout) == (0, "7\n")
