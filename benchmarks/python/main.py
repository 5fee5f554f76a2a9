"""What Tideline costs from Python, beside CuPy, PyTorch and C++, on a CUDA GPU.

usage: main.py import | eager | plan | split LIBSTENCIL
"""

import ctypes
import os
import statistics
import subprocess
import sys
import time

import numpy as np

import tideline as tl

SOURCE = """
kernel void add(global float* x, float a) { x[get_global_id(0)] += a; }
kernel void smooth(global const float* in, global float* out) {
  const long i = get_global_id(0), last = get_global_size(0) - 1;
  out[i] = (in[max(i - 1, 0L)] + in[min(i + 1, last)]) / 2;
}
"""
CUDA_SOURCE = 'extern "C" __global__ void add(float* x, float a) { x[threadIdx.x] += a; }'
SMALL = 256
ROUNDS = 21


def report(title, unit, values):
    print(title)
    first = statistics.median(next(iter(values.values())))
    for name, each in values.items():
        low, median, high = statistics.quantiles(each)
        print(f"  {name:28} {median:9.2f} {unit} ({low:.2f} to {high:.2f})  {median / first:.3f}")


def compare(title, count, contenders):
    """Runs the contenders in turn, after one round to warm up. Each does `count` things."""
    times = {name: [] for name in contenders}
    for _ in range(1 + ROUNDS):
        for name, contender in contenders.items():
            start = time.perf_counter()
            contender()
            times[name].append((time.perf_counter() - start) * 1e6 / count)
    report(title, "us", {name: each[1:] for name, each in times.items()})


def measure_import():
    program = "import numpy, time; t = time.time(); import tideline; print(time.time() - t)"
    outputs = [subprocess.check_output([sys.executable, "-c", program]) for _ in range(7)]
    report("import, after NumPy's", "ms", {"tideline": [1e3 * float(text) for text in outputs]})


def measure_eager():
    import cupy

    count = 2000
    rt = tl.Runtime("cuda:0")
    add, x = rt.compile(SOURCE).kernel("add"), rt.buffer(SMALL, np.float32)
    raw, array = cupy.RawKernel(CUDA_SOURCE, "add"), cupy.zeros(SMALL, np.float32)
    stream = cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()

    def with_cupy():
        arguments = (1,), (SMALL,), (array, np.float32(1))
        with stream:
            for _ in range(count):
                raw(*arguments)
        stream.synchronize()

    def with_arguments_kept():
        items = tl.Range(SMALL)
        for _ in range(count):
            rt.task().launch(add, items, x, 1.0)
        rt.wait_all()

    def as_in_the_manual():
        for _ in range(count):
            rt.task("add").launch(add, tl.Range(SMALL), tl.read_write(x), 1.0)
        rt.wait_all()

    contenders = {
        "CuPy's RawKernel": with_cupy,
        "Tideline": with_arguments_kept,
        "with a new Range and access": as_in_the_manual,
    }
    compare(f"a launch in a chain of {count}, with the wait for all", count, contenders)
    assert rt.download(x)[0] == 2 * float(array[0]) == 2 * count * (1 + ROUNDS)


def measure_plan():
    import torch

    kernels, runs = 100, 50
    tensor, captured = torch.zeros(SMALL, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        for _ in range(kernels):
            tensor.add_(1)
    stream = torch.cuda.current_stream()

    rt = tl.Runtime("cuda:0")
    add, x, graph = rt.compile(SOURCE).kernel("add"), rt.buffer(SMALL, np.float32), rt.graph()
    for _ in range(kernels):
        graph.task().launch(add, tl.Range(SMALL), x, 1.0)

    def with_torch():
        for _ in range(runs):
            captured.replay()
            stream.synchronize()

    def with_method(method):
        plan = graph.compile(replay=tl.ReplayOptions(method))
        return lambda: all(plan.run().wait() for _ in range(runs))

    contenders = {
        "PyTorch's graph": with_torch,
        "Tideline": with_method(tl.ReplayMethod.kAutomatic),
        "with ReplayMethod.kDriver": with_method(tl.ReplayMethod.kDriver),
    }
    compare(f"a chain of {kernels} kernels, with its wait", runs, contenders)
    assert rt.download(x)[0] == 2 * float(tensor[0]) == 2 * kernels * runs * (1 + ROUNDS)


def compare_split(library, devices):
    items, steps = 100_000_000, 50
    stencil = library.open_stencil(devices.encode(), SOURCE.encode(), ctypes.c_size_t(items))
    stencil = ctypes.c_void_p(stencil)
    with tl.Runtime(devices) as rt:
        smooth = rt.compile(SOURCE).kernel("smooth")
        buffers = rt.buffer(items, np.float32), rt.buffer(items, np.float32)

        def from_python():
            u, v = buffers
            for _ in range(steps):
                accesses = tl.read(u, tl.halo(1)), tl.write(v, tl.part)
                rt.task().split(rt.devices()).launch(smooth, tl.Range(items), *accesses)
                u, v = v, u
            rt.wait_all()

        contenders = {"C++": lambda: library.run_stencil(stencil, steps), "Python": from_python}
        compare(f"a split stencil of {items} work-items on {devices}", steps, contenders)
    library.close_stencil(stencil)


def measure_split(path):
    # This makes the package's library serve the one that is loaded next.
    ctypes.CDLL(tl._core.__file__, os.RTLD_GLOBAL)
    library = ctypes.CDLL(path)
    library.open_stencil.restype = ctypes.c_void_p
    for devices in "cuda:0", "cuda:0/4":
        compare_split(library, devices)


if __name__ == "__main__":
    parts = {
        "import": measure_import,
        "eager": measure_eager,
        "plan": measure_plan,
        "split": measure_split,
    }
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
