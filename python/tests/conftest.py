"""Fixtures that all tests share."""

import subprocess
import sys
import textwrap

import pytest

import tideline as tl

KERNELS = """
kernel void axpy(float a, global const float* x, global float* y) {
  size_t i = get_global_id(0);
  y[i] += a * x[i];
}
kernel void number_tile(global int* tile, int stride, int first) {
  tile[get_global_id(1) * stride + get_global_id(0)] = first + get_global_id(0);
}
kernel void count_to(global int* count, global int* is_done, int end) {
  *is_done = ++*count >= end;
}
kernel void reverse(global int* x, local int* staged, int added) {
  staged[get_local_id(0)] = x[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  x[get_global_id(0)] = staged[get_local_size(0) - 1 - get_local_id(0)] + added;
}
kernel void smooth(global const float* in, global float* out) {
  int x = get_global_id(0), y = get_global_id(1), n = get_global_size(0);
  int last = get_global_size(1) - 1;
  out[y * n + x] = (in[max(y - 1, 0) * n + x] + in[min(y + 1, last) * n + x]) / 2;
}
kernel void add_up(global const int* x, global int* sum) { atomic_add(sum, x[get_global_id(0)]); }
kernel void sum_rows(global const int* starts, global const int* values, global int* sums) {
  int row = get_global_id(0), sum = 0;
  for (int i = starts[row]; i < starts[row + 1]; ++i) sum += values[i];
  sums[row] = sum;
}
kernel void sum4(global float* out, float4 v) { *out = v.x + v.y + v.z + v.w; }
#define STORE(T) kernel void store_##T(global T* out, T value) { *out = value; }
typedef uint count_t;
STORE(count_t) STORE(char) STORE(uchar) STORE(int) STORE(uint)
STORE(long) STORE(ulong) STORE(float) STORE(double)
"""


@pytest.fixture
def rt():
    with tl.Runtime("cpu,sim:0-1", threads=2) as runtime:
        yield runtime


@pytest.fixture
def program(rt):
    return rt.compile(KERNELS)


@pytest.fixture
def run_python():
    """Runs a program in a new interpreter, and returns the finished process."""

    def run(source):
        preamble = "import os, signal, threading, time, numpy as np, tideline as tl\n"
        return subprocess.run(
            [sys.executable, "-c", preamble + textwrap.dedent(source)],
            capture_output=True,
            text=True,
            timeout=100,
            check=False,
        )

    return run
