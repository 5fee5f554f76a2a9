#pragma once

#include <source_location>
#include <string>
#include <string_view>

/// Labels that name a piece of work in messages. An empty `device` or an unknown location is left
/// out.
namespace tideline::scheduler {

/// As in `main.cc:12`.
std::string file_and_line(std::source_location location);

/// As in `a download (main.cc:12) on cuda:0`.
std::string label(std::string what, std::source_location location, std::string_view device = {});

/// As in `task "gemm" (cholesky.cc:88) on cuda:0`, with the name made `printable`.
std::string task_label(std::string_view name, std::source_location location,
                       std::string_view device = {});

}  // namespace tideline::scheduler
