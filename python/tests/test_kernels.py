"""Launches, and the types of their arguments."""

import numpy as np
import pytest

import tideline as tl

DTYPES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "long": "i8", "ulong": "u8"}
DTYPES |= {"float": "f4", "double": "f8", "count_t": "u4"}


def stored(rt, program, type_name, value):
    out = rt.buffer((), DTYPES[type_name])
    rt.task().launch(program.kernel("store_" + type_name), tl.Range(1), tl.write(out), value)
    return rt.download(out).item()


@pytest.mark.parametrize("device", ["cpu", "sim:0"])
@pytest.mark.parametrize("shape", [tl.Range(128), tl.Grid(2), tl.Grid((4, 1), group_size=32)])
def test_a_launch(rt, program, device, shape):
    x, y = rt.buffer(np.arange(128, dtype=np.float32)), rt.buffer(128, np.float32)
    task = rt.task().on(rt.device(device)).launch(program.kernel("axpy"), shape, 2, x, y)
    assert task.device() == rt.device(device)
    assert rt.download(y).tolist() == list(range(0, 256, 2))


def test_a_tile_is_a_pointer_and_a_stride(rt, program):
    x = rt.buffer((3, 4), np.int32)
    rt.task().launch(program.kernel("number_tile"), tl.Range(2, 2), tl.write(x[1:, 1:3]), 5)
    assert rt.download(x).tolist() == [[0, 0, 0, 0], [0, 5, 6, 0], [0, 5, 6, 0]]


def test_local_memory_comes_from_an_argument_or_from_the_grid(rt, program):
    x = rt.buffer(np.arange(4, dtype=np.int32))
    reverse = program.kernel("reverse")
    rt.task().launch(reverse, tl.Grid(1, 4), x, tl.local(4, np.int32), 10)
    assert rt.download(x).tolist() == [13, 12, 11, 10]
    rt.task().launch(reverse, tl.Grid(1, 4, local_bytes=16), x, -10)
    assert rt.download(x).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("type_name", "value"),
    [
        ("char", -128),
        ("uchar", 255),
        ("int", True),
        ("int", 2.0),
        ("int", np.int32(-5)),
        ("uint", 2**32 - 1),
        ("count_t", 2**32 - 1),
        ("long", -(2**63)),
        ("ulong", 2**64 - 1),
        ("float", 2**24),
        ("float", float("inf")),
        ("double", 0.1),
        ("double", 2**100),
    ],
)
def test_a_number_takes_its_parameters_type(rt, program, type_name, value):
    assert stored(rt, program, type_name, value) == value


@pytest.mark.parametrize(
    ("type_name", "value"),
    [
        ("char", 128),
        ("uchar", -1),
        ("int", 2**31),
        ("int", 2.5),
        ("int", float("nan")),
        ("uint", -1),
        ("count_t", -1),
        ("long", 2**63),
        ("ulong", 2**64),
        ("float", 2**24 + 1),
        ("float", 1e39),
        ("float", 1e-60),
        ("float", 1j),
        ("double", 2**100 + 1),
        ("double", 2**2000),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_number_that_does_not_fit_is_refused(rt, program, type_name, value):
    message = rf'argument 2 of kernel "store_{type_name}" \({type_name} value\) cannot hold'
    with pytest.raises(tl.Error, match=message) as raised:
        stored(rt, program, type_name, value)
    assert raised.value.code == tl.ErrorCode.kInvalidArgument


def test_a_numpy_scalar_keeps_its_type(rt, program):
    with pytest.raises(tl.Error, match="is a 4-byte float, but an 8-byte float was given"):
        stored(rt, program, "float", np.float64(1))
    out = rt.buffer(1, np.float32)
    vector = np.array((1, 2, 3, 4), "f4,f4,f4,f4")[()]
    rt.task().launch(program.kernel("sum4"), tl.Range(1), out, vector)
    assert rt.download(out)[0] == 10
    with pytest.raises(tl.Error, match=r"\(float4 v\) is not known to be one number"):
        rt.task().launch(program.kernel("sum4"), tl.Range(1), out, 1.0)


def test_wrong_arguments_are_named(rt, program):
    axpy, x = program.kernel("axpy"), rt.buffer(4, np.float32)
    for arguments, message in [
        ((1.0, x), "takes 3 arguments, but got 2"),
        ((1.0, x, x, 1), "takes 3 arguments, but got 4"),
        ((1.0, 1.0, x), "argument 2 .* is a buffer"),
        ((1.0, np.zeros(4), x), r"\(float\* x\) cannot take a numpy.ndarray: make a buffer"),
        ((None, x, x), "cannot take a NoneType"),
        ((1.0, x, rt.buffer(4, np.float64)), 'parameter "y" .* has 8-byte floats'),
    ]:
        with pytest.raises(tl.Error, match=message):
            rt.task().launch(axpy, tl.Range(4), *arguments)
    with pytest.raises(tl.Error, match="needs a Range or a Grid"):
        rt.task().launch(axpy, 4, 1.0, x, x)
    with pytest.raises(tl.Error, match="a range's extent must be an integer from 0"):
        tl.Range(-1)


@pytest.mark.parametrize(
    ("dtype", "fits", "does_not"),
    [(np.uint8, 255, 256), (tl.half, 65504.0, 1e5), (bool, True, 2), (np.complex64, 1j, 1e39)],
)
def test_a_fill_takes_the_buffers_type(rt, dtype, fits, does_not):
    x = rt.buffer(3, dtype)
    rt.task().fill(x, fits)
    assert rt.download(x).tolist() == [fits] * 3
    with pytest.raises(tl.Error, match="cannot hold"):
        rt.task().fill(x, does_not)


def test_compile_options(rt, tmp_path):
    (tmp_path / "seven.h").write_text("#define SEVEN 7\n")
    source = '#include "seven.h"\nkernel void main(global int* x) { *x = SEVEN * FACTOR + ON; }'
    options = {"defines": {"FACTOR": 6, "ON": True}, "include_paths": [tmp_path]}
    for program in rt.compile(source, **options), rt.load([tl.portable(source, **options)]):
        x = rt.buffer(1, np.int32)
        rt.task().launch(program.kernel(), tl.Range(1), x)
        assert rt.download(x)[0] == 43
        assert (len(program), program.kernel(0).name()) == (1, "main")
    with pytest.raises(tl.Error, match=r"broken.cl:1") as raised:
        rt.compile("kernel void f(", name="broken.cl")
    assert raised.value.code == tl.ErrorCode.kCompilation
