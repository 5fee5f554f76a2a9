#pragma once

#include "python/module/module.h"

namespace tideline::python {

using Defines = As<"collections.abc.Mapping[str, object]">;
using Paths = As<"collections.abc.Iterable[str | os.PathLike[str]]">;

struct ProgramHandle {
  Ref<Session> session;
  Program program;
};

CompileOptions to_compile_options(std::string name, const Defines& defines,
                                  const Paths& include_paths);

/// Nothing if some axis is a parameter.
std::optional<Dim3> constant_of(const ParamGrid::Groups& groups);

}  // namespace tideline::python
