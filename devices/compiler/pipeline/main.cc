// The program tideline-compiler, which format/protocol.h describes.

#include <csignal>
#include <cstdlib>

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/Support/MemoryBuffer.h>
#include <sys/resource.h>

#include "devices/compiler/format/archive.h"
#include "devices/compiler/format/protocol.h"
#include "devices/compiler/pipeline/analysis/accesses.h"
#include "devices/compiler/pipeline/analysis/bounds_checks.h"
#include "devices/compiler/pipeline/builtins/flatten.h"
#include "devices/compiler/pipeline/frontend/frontend.h"
#include "devices/compiler/pipeline/host/host.h"
#include "devices/compiler/pipeline/ir/arguments.h"
#include "devices/compiler/pipeline/ir/errors.h"
#include "devices/compiler/pipeline/ptx/ptx.h"
#include "devices/compiler/pipeline/ptx/resident.h"
#include "devices/compiler/pipeline/spirv/spirv.h"

namespace tideline::compiler {
namespace {

/// LLVM's warnings are about its own transformations, and say nothing to the user.
void report_errors(const DiagnosticInfo* diagnostic, void*) {
  if (diagnostic->getSeverity() != DS_Error) return;
  DiagnosticPrinterRawOStream printer(errs());
  diagnostic->print(printer);
  fail("");
}

Response compile(const Request& request, LLVMContext& context) {
  if (request.target == Target::kResident) return {.code = compile_resident(request, context)};
  Response response;
  Program program = parse(request, context, response.dependencies);
  flatten(program, request.target, request.checks_bounds);
  for (Kernel& kernel : program.kernels) {
    summarize_accesses(kernel);
    // A bounds check needs the start of the chunk's own memory, and Level Zero takes no pointer
    // that lies outside of an allocation.
    if (request.checks_bounds || request.target == Target::kSpirv) subtract_origins(kernel);
    if (request.checks_bounds) {
      insert_bounds_checks(kernel, /*may_return=*/request.target != Target::kSpirv ||
                                       !kernel.description.is_collective);
    }
  }
  StripDebugInfo(*program.module);

  if (request.target == Target::kHost) {
    response.code = serialize(compile_for_host(program, request.processor));
  } else if (request.target == Target::kPtx) {
    compile_to_ptx(program, request.architecture, response);
  } else {
    response.code = compile_to_spirv(program, request.float_atomics, request.has_doubles);
  }
  ProgramDescription description;
  for (Kernel& kernel : program.kernels) description.push_back(std::move(kernel.description));
  response.description = serialize(description);
  return response;
}

void lower_limit(int resource, rlim_t most) {
  rlimit limit = {};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, most);
  setrlimit(resource, &limit);
}

/// Some source makes a compiler run away, as with macros that double their text.
void limit_resources(int count, char** arguments) {
  constexpr rlim_t kMostMemory = rlim_t{4} << 30;
  unsigned seconds = 0;
  if (count != 3 || arguments[1] != kFormatVersion ||
      StringRef(arguments[2]).getAsInteger(10, seconds))
    fail("This program compiles kernels for the Tideline library that it was installed with.");
  std::signal(SIGXCPU, SIG_DFL);
  lower_limit(RLIMIT_CPU, seconds);
  lower_limit(RLIMIT_AS, kMostMemory);
  lower_limit(RLIMIT_CORE, 0);
  install_bad_alloc_error_handler(
      [](void*, const char*, bool) { fail("the compiler ran out of memory"); });
  install_out_of_memory_new_handler();
}

Request read_request() {
  const ErrorOr<std::unique_ptr<MemoryBuffer>> input = MemoryBuffer::getSTDIN();
  std::optional<Request> request =
      input ? deserialize<Request>((*input)->getBuffer()) : std::nullopt;
  if (!request) fail("internal error: the request is damaged");
  return std::move(*request);
}

}  // namespace
}  // namespace tideline::compiler

int main(int count, char** arguments) {
  using namespace tideline::compiler;
  limit_resources(count, arguments);
  LLVMContext context;
  context.setDiagnosticHandlerCallBack(report_errors);
  outs() << serialize(compile(read_request(), context));
  outs().flush();
  std::_Exit(outs().has_error() ? 1 : 0);  // Taking LLVM down would only cost time.
}
