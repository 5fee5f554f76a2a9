#include "mpi/protocol/element_type.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include <cxxabi.h>

#include "mpi/protocol/cause.h"

namespace tideline::mpi::detail {
namespace {

std::string name_of(const std::type_info& type) {
  static_assert(sizeof(long) == 8);
  constexpr std::pair<const std::type_info*, const char*> kNumbers[] = {
      {&typeid(double), "float64"},  {&typeid(float), "float32"},
      {&typeid(int), "int32"},       {&typeid(unsigned), "uint32"},
      {&typeid(long), "int64"},      {&typeid(unsigned long), "uint64"},
      {&typeid(long long), "int64"}, {&typeid(unsigned long long), "uint64"},
      {&typeid(short), "int16"},     {&typeid(unsigned short), "uint16"},
      {&typeid(signed char), "int8"}};
  for (const auto& [number, name] : kNumbers) {
    if (type == *number) return name;
  }
  const auto release = [](char* text) { std::free(text); };
  const std::unique_ptr<char, decltype(release)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr));
  return name ? name.get() : type.name();
}

}  // namespace

ElementType::ElementType(const std::type_info& type) {
  if (type == typeid(char) || type == typeid(unsigned char)) return;
  std::string name = name_of(type);
  hash_ = std::hash<std::string>()(name);
  name_ = {};
  std::ranges::copy(shorten(std::move(name), name_.size() - 1), name_.begin());
}

}  // namespace tideline::mpi::detail
