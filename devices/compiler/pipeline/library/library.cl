// The built-in functions of OpenCL C, for one of TARGET_HOST, TARGET_PTX and TARGET_SPIRV.
//
// Most are defined only for scalars and generic pointers: builtins/ derives the other overloads,
// and generates the conversions, the loads and stores of vectors, and the shuffles. A function here
// may call only those that are defined here too.

// Each file uses those before it.
// clang-format off
#include "primitives.cl"
#include "work_items.cl"
#include "integers.cl"
#include "maths.cl"
#include "atomics.cl"
#include "collectives.cl"
#include "async_copies.cl"
// clang-format on
