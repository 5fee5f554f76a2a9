// One step of heat diffusion on a strip of a plate's columns, which starts at column `left`. `from`
// also has the plate's columns on either side of the strip. The plate's border keeps its values.
// The weights are powers of two, so a fused multiply-add changes no bit of the result.
kernel void diffuse(global const float* from, ulong from_stride, global float* to, ulong to_stride,
                    uint left) {
  const ulong x = get_global_id(0), y = get_global_id(1), last = get_global_size(1) - 1;
  const ulong at = y * from_stride + x + min(left, 1u);
  float heat = from[at];
  if (y > 0 && y < last && left + x > 0 && left + x < last) {
    const float around =
        (from[at - 1] + from[at + 1]) + (from[at - from_stride] + from[at + from_stride]);
    heat = 0.5f * heat + 0.125f * around;
  }
  to[y * to_stride + x] = heat;
}
