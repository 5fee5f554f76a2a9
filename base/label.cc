#include "base/label.h"

#include "base/errors.h"
#include "base/text.h"

namespace tideline::scheduler {

std::string file_and_line(std::source_location location) {
  if (location.line() == 0) return {};
  const std::string_view file = location.file_name();
  return str_format("{}:{}", file.substr(file.rfind('/') + 1), location.line());
}

std::string label(std::string what, std::source_location location, std::string_view device) {
  if (location.line() != 0) what += str_format(" ({})", file_and_line(location));
  if (!device.empty()) what += str_format(" on {}", device);
  return what;
}

std::string task_label(std::string_view name, std::source_location location,
                       std::string_view device) {
  return label(name.empty() ? "task" : str_format("task \"{}\"", printable(name)), location,
               device);
}

}  // namespace tideline::scheduler
