#include "devices/compiler/pipeline/ir/errors.h"

#include <cstdlib>

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/raw_ostream.h>

namespace tideline::compiler {

std::string location_of(const Instruction& instruction) {
  if (const DILocation* place = instruction.getDebugLoc();
      place != nullptr && place->getLine() != 0)
    return (place->getFilename() + ":" + Twine(place->getLine())).str();
  if (const DISubprogram* function = instruction.getFunction()->getSubprogram())
    return (function->getFilename() + ":" + Twine(function->getLine())).str();
  return instruction.getModule()->getSourceFileName();
}

void fail(const Twine& message) {
  errs() << message << '\n';
  std::_Exit(1);
}

void fail_at(const Instruction& instruction, const Twine& message) {
  fail(location_of(instruction) + ": error: " + message);
}

void verify(const Module& module, StringRef step) {
  if (verifyModule(module, &errs())) fail("internal error: invalid code after " + step);
}

}  // namespace tideline::compiler
