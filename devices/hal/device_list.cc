#include "devices/hal/device_list.h"

#include <charconv>
#include <memory>
#include <utility>

#include "base/errors.h"

namespace tideline {
namespace {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

/// The text before the first `separator`, and the text after it if there is one.
std::pair<std::string_view, std::optional<std::string_view>> cut(std::string_view text,
                                                                 char separator) {
  const std::size_t position = text.find(separator);
  if (position == std::string_view::npos) return {text, std::nullopt};
  return {text.substr(0, position), text.substr(position + 1)};
}

std::size_t parse_number(std::string_view text, std::string_view entry) {
  std::size_t number = 0;
  const char* begin = std::to_address(text.begin());
  const char* end = begin + text.size();
  const auto [stop, error] = std::from_chars(begin, end, number);
  if (error != std::errc() || stop != end || number >= kMaxDevices) {
    throw_invalid("bad device \"{}\": \"{}\" is not a number below {}", entry, text, kMaxDevices);
  }
  return number;
}

Backend parse_backend(std::string_view text, std::string_view entry) {
  for (const Backend backend :
       {Backend::kCpu, Backend::kSim, Backend::kLevelZero, Backend::kCuda}) {
    if (text == to_string(backend)) return backend;
  }
  throw_invalid("unknown device \"{}\": devices are named cpu, ze:N, cuda:N and sim:N", entry);
}

DeviceRange parse_entry(std::string_view entry) {
  if (entry.find('.') != std::string_view::npos) {
    throw_invalid("bad device \"{}\": parts are selected together, by a split such as cuda:0/4",
                  entry);
  }
  const auto [whole, parts] = cut(entry, '/');
  const auto [kind, ordinals] = cut(whole, ':');
  DeviceRange range{.backend = parse_backend(kind, entry)};
  if (ordinals) {
    const auto [first, last] = cut(*ordinals, '-');
    const DeviceRange::Ordinals parsed{parse_number(first, entry),
                                       parse_number(last.value_or(first), entry)};
    if (parsed.last < parsed.first)
      throw_invalid("bad device \"{}\": the range runs backwards", entry);
    range.ordinals = parsed;
  }
  if (parts) {
    range.parts = parse_number(*parts, entry);
    if (range.parts == 0)
      throw_invalid("bad device \"{}\": a split needs at least one part", entry);
  }
  return range;
}

}  // namespace

std::vector<DeviceRange> parse_device_list(std::string_view list) {
  std::vector<DeviceRange> ranges;
  for (std::optional<std::string_view> rest = list; rest;) {
    const auto [entry, others] = cut(*rest, ',');
    if (trim(entry).empty()) throw_invalid("the device list \"{}\" has an empty entry", list);
    ranges.push_back(parse_entry(trim(entry)));
    rest = others;
  }
  return ranges;
}

}  // namespace tideline
