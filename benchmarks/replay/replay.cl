// One more than the least input, so the last row of a stencil proves the order.
kernel void advance(global const uint* inputs, uint count, global uint* output) {
  const uint last = count - 1;
  *output = min(min(inputs[0], inputs[last / 2]), inputs[last]) + 1;
}

uint churn(uint hash, uint steps) {
  for (uint step = 0; step < steps; ++step) hash = (hash ^ hash >> 15) * 2654435761u;
  return hash;
}

#define FOUR(x, f) f(x##0) f(x##1) f(x##2) f(x##3)
#define SIXTEEN(f) FOUR(a, f) FOUR(b, f) FOUR(c, f) FOUR(d, f)
#define PARAMETER(input) global const uint *input,
#define TERM(input) (input ? *input : 0) +

// Takes up to 16 inputs; the rest are null.
kernel void gather(SIXTEEN(PARAMETER) global uint* output, uint steps) {
  if (get_global_id(0) == 0) *output = churn(SIXTEEN(TERM) * output + 1, steps);
}

kernel void sweep(global uint* values, uint steps) {
  const size_t i = get_global_id(0);
  values[i] = churn(values[i] + 1, steps);
}

// Each group of 256 does eight rows.
kernel void product(global const float* matrix, global const float* x, global float* y, uint n) {
  local float terms[256];
  const uint item = get_local_id(0), row = get_global_id(0) / 32;
  float sum = 0;
  for (uint k = item % 32; k < n; k += 32) sum += matrix[row * n + k] * x[k];
  terms[item] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item % 32 != 0) return;
  for (uint k = 1; k < 32; ++k) sum += terms[item + k];
  y[row] = sum;
}
