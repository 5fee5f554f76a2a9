// One level of a breadth-first search in a grid whose border has been seen.
kernel void expand(global const uint* frontier, global int* distances, global uint* next,
                   global uint* next_size, global int* is_done, uint side) {
  const uint cell = frontier[get_global_id(0)];
  const uint neighbours[] = {cell - 1, cell + 1, cell - side, cell + side};
  const int distance = distances[cell] + 1;
  int seen[4];
  for (int i = 0; i < 4; ++i) seen[i] = atomic_cmpxchg(&distances[neighbours[i]], -1, distance);
  uint found = 0;
  for (int i = 0; i < 4; ++i) found += seen[i] == -1;
  if (found == 0) return;
  uint at = atomic_add(next_size, found);
  for (int i = 0; i < 4; ++i) {
    if (seen[i] == -1) next[at++] = neighbours[i];
  }
  *is_done = 0;
}

// The rest takes implicit steps of the heat equation on a ring. Jacobi's method solves each step,
// and the heater is switched on after a step that leaves the probe cold.

kernel void relax(global const float* old, global const float* from, global float* to) {
  const size_t i = get_global_id(0), n = get_global_size(0);
  to[i] = (old[i] + 2 * (from[i == 0 ? n - 1 : i - 1] + from[i + 1 == n ? 0 : i + 1])) / 5.25f;
}

kernel void settle(global const float* before, global const float* after, global int* is_settled) {
  *is_settled = fabs(*after - *before) < 1e-4f;
}

kernel void accept(global const float* solved, global float* old, global int* is_cold,
                   global int* steps, global int* is_done) {
  const size_t i = get_global_id(0);
  old[i] = solved[i];
  if (i != 0) return;
  *is_cold = solved[0] < 0.5f;
  *is_done = ++*steps == 200;
}

kernel void heat(global float* old) { old[get_global_id(0)] += 1; }
