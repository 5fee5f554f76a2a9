"""A user's program: split Jacobi steps, first as eager tasks and then as a recorded loop."""

import numpy as np

import tideline as tl

SOURCE = """
kernel void jacobi(global const float* u, global float* v, int n) {
  int x = get_global_id(0), y = get_global_id(1), i = y * n + x;
  bool is_edge = x == 0 || y == 0 || x == n - 1 || y == n - 1;
  v[i] = is_edge ? u[i] : exp(0.0f * u[i]) * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n]) / 4;
}
"""
N = 64

expected = np.random.default_rng(1).random((N, N), np.float32)
rt = tl.Runtime("cpu,sim:0-1")
jacobi = rt.compile(SOURCE).kernel("jacobi")
u, v = rt.buffer(expected), rt.buffer((N, N), np.float32)


def two_steps(target):
    for old, new in (u, v), (v, u):
        accesses = tl.read(old, tl.halo(1)), tl.write(new, tl.part)
        target.task().split(rt.devices()).launch(jacobi, tl.Range(N, N), *accesses, N)


two_steps(rt)
graph = rt.graph()
two_steps(graph)
graph.compile().repeat(4).run()

for _ in range(10):
    e = expected
    e[1:-1, 1:-1] = (e[1:-1, :-2] + e[1:-1, 2:] + e[:-2, 1:-1] + e[2:, 1:-1]) / 4
np.testing.assert_allclose(rt.download(u), expected, rtol=1e-5)
print("Jacobi agrees with NumPy")
