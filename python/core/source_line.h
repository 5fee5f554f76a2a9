#pragma once

#include <source_location>

namespace tideline::python {

/// The line of Python that called the running function, or no line if there is none. Needs the GIL.
std::source_location python_line();

}  // namespace tideline::python
