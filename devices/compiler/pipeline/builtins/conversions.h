#pragma once

#include "devices/compiler/pipeline/ir/program.h"

/// The conversions of OpenCL C, on scalars and vectors alike.
namespace tideline::compiler {

/// `name` is that of a function such as "convert_uchar4_sat_rte" or "vstore_half_rtz", whose
/// suffixes say how to round and whether to saturate.
Value* convert(IRBuilderBase& builder, Value* value, bool is_signed, Type* to, bool to_signed,
               StringRef name);

}  // namespace tideline::compiler
