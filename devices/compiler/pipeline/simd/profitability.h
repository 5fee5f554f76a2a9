#pragma once

#include "devices/compiler/format/host_code.h"
#include "devices/compiler/pipeline/simd/strides.h"

/// Rough times, in simple instructions. An instruction in a loop counts many times.
namespace tideline::compiler {

/// Of one work-item that runs by itself.
double scalar_cost(Function& function);

/// Of the wide form, divided among its lanes.
double wide_cost(Function& function, Processor processor, const Divergence& divergence,
                 const Strides& strides);

}  // namespace tideline::compiler
