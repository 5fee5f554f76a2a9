// Clang turns calls of these into specialization constants.
__attribute__((overloadable)) int __spirv_SpecConstant(int id, int otherwise);
__attribute__((overloadable)) long __spirv_SpecConstant(int id, long otherwise);

kernel void constants(global long* out) {
  out[0] = __spirv_SpecConstant(3, 30);
  out[1] = __spirv_SpecConstant(7, 70L);
}
