#include <memory>

#include <tideline/param.h>

#include "base/errors.h"

namespace tideline::detail {

ParamRef make_param(const void* value, std::size_t size, std::optional<std::size_t> max) {
  const auto* first = static_cast<const std::byte*>(value);
  return std::make_shared<ParamInfo>(ParamInfo{{first, first + size}, max});
}

void refuse_binding(long double value) {
  throw_invalid("a parameter was bound to {:.20g}, which its type cannot hold", value);
}

void check(const ParamRef& param) {
  if (!param) throw_invalid("the parameter is an empty handle: make one with Graph::param");
}

}  // namespace tideline::detail
