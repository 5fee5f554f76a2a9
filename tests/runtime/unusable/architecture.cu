// Tells which of its cubins runs.
extern "C" __global__ void architecture(int* x) { *x = __CUDA_ARCH__; }
