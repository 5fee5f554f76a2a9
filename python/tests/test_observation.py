"""Devices, statistics and traces."""

import inspect
import json
import types

import numpy as np
import pytest

import tideline as tl


def test_devices(rt):
    assert [device.name() for device in rt.devices()] == ["cpu", "sim:0", "sim:1"]
    assert {rt.device("cpu"): 1}[rt.devices()[0]] == 1
    assert rt.device("cpu").properties().compute_units == 2
    assert "cpu" in [device.name for backend in tl.discover() for device in backend.devices]
    with pytest.raises(tl.Error, match='no device "cuda:9"'):
        rt.device("cuda:9")


def test_statistics_count_transfers(rt):
    sim = rt.device("sim:0")
    rt.prefetch(rt.buffer(np.ones(1024, np.float32)), sim).wait()
    counts = sim.statistics()
    assert (counts.transfers, counts.transfer_bytes) == (1, 4096)
    assert counts.memory.device.peak >= 4096
    assert sim.signal().wait(sim.current_timeline())


def test_options_reach_the_runtime():
    with tl.Runtime("sim:0", memory_limit=1 << 20, sim=tl.SimOptions(check=True)) as rt:
        with pytest.raises(tl.Error) as raised:
            rt.pin(rt.buffer(2 << 20, np.uint8), rt.device("sim:0"))
        assert raised.value.code == tl.ErrorCode.kOutOfMemory
        with pytest.raises(tl.Error, match="writ"):
            rt.task().call(len, tl.write(rt.buffer(64, np.int32), tl.discard)).wait()


def test_a_trace_gives_python_lines_and_shows_itself(rt):
    rt.start_trace(process="rank 0")
    rt.task("<marked>").call(int).wait()
    line = inspect.currentframe().f_lineno - 1
    rt.wait_all()
    trace = rt.stop_trace()
    (span,) = trace.spans
    assert (span.name, span.location) == ("<marked>", f"test_observation.py:{line}")
    assert trace.tracks[span.track].process == "rank 0"
    assert span.location in json.dumps(json.loads(trace.json()))
    assert len(trace.merged(tl.Trace.unpack(trace.pack()), -1.0).spans) == 2

    assert trace.report().lower().startswith("<!doctype html")
    assert trace._repr_html_() == trace.report()._repr_html_()
    assert trace._repr_html_().startswith('<iframe srcdoc="&lt;!')


def test_a_trace_names_buffers_and_split_launches(rt, program):
    x, y = rt.buffer(np.ones((2, 8), np.float32)).named("input"), rt.buffer(16, np.float32)
    assert x[1].named("rows").shape == (8,)
    rt.start_trace()
    accesses = tl.read(x, tl.part), tl.read_write(y, tl.part)
    rt.task("cut").split(rt.devices()[1:]).launch(
        program.kernel("axpy"), tl.Range(16), 1, *accesses
    )
    rt.wait_all()
    trace = rt.stop_trace()
    moves = {(span.source, span.destination) for span in trace.spans if span.buffer == "rows"}
    assert moves == {("host", "sim:0"), ("host", "sim:1")}
    assert [(group.is_run, group.name) for group in trace.groups] == [(False, "cut")]
    assert [span.group for span in trace.spans if span.kind == tl.Trace.Kind.kWork] == [0, 0]


def test_every_public_name_has_a_docstring():
    def undocumented(owner, names):
        for name in names:
            member = getattr(owner, name)
            if callable(member) or isinstance(member, property | types.ModuleType):
                # nanobind starts a docstring with the signatures.
                lines = (member.__doc__ or "").splitlines()
                if all(line.startswith(f"{name}(") or not line for line in lines):
                    yield name
            if isinstance(member, type) and not issubclass(member, tuple):
                yield from undocumented(member, [key for key in vars(member) if key[0] != "_"])

    assert list(undocumented(tl, tl.__all__)) == []
