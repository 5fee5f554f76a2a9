#include "devices/backends/level_zero/loader/api.h"

#include "base/errors.h"
#include "base/shared_library.h"

namespace tideline::level_zero {
namespace {

SharedLibrary open_loader() {
  try {
    return SharedLibrary({"libze_loader.so.1"});
  } catch (const Error& error) {
    raise(ErrorCode::kUnavailable, "the Level Zero loader is not installed ({})", error.what());
  }
}

}  // namespace

Api load_api() {
  const SharedLibrary loader = open_loader();
  Api table;
#define TIDELINE_ZE_REQUIRE(name) table.name = loader.require<decltype(table.name)>(#name);
#define TIDELINE_ZE_FIND(name) table.name = loader.find<decltype(table.name)>(#name);
  TIDELINE_ZE_REQUIRED(TIDELINE_ZE_REQUIRE)
  TIDELINE_ZE_OPTIONAL(TIDELINE_ZE_FIND)
  return table;
}

}  // namespace tideline::level_zero
