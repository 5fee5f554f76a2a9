#pragma once

#include "devices/compiler/format/host_code.h"
#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

HostCode compile_for_host(Program& program, Processor processor);

}  // namespace tideline::compiler
