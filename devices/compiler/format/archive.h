#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

/// Turns the structs of this folder into bytes and back. A struct lists its members in a static
/// `fields(self)`. Numbers are stored as they lie in memory, and a list follows its 32-bit length.
namespace tideline::compiler {

namespace archive {

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <class T>
concept Record = requires(T& value) { T::fields(value); };

template <class T>
concept Resizable = requires(T& value) { value.resize(0); };

template <class T>
void write(std::string& bytes, const T& value) {
  if constexpr (Scalar<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  } else if constexpr (Record<T>) {
    std::apply([&](const auto&... field) { (write(bytes, field), ...); }, T::fields(value));
  } else {
    if constexpr (Resizable<T>) write(bytes, static_cast<std::uint32_t>(value.size()));
    if constexpr (std::is_same_v<T, std::string>) {
      bytes += value;
    } else {
      for (const auto& element : value) write(bytes, element);
    }
  }
}

/// Takes `value` from the front of `bytes`. Returns false if they end too early.
template <class T>
bool read(std::string_view& bytes, T& value) {
  if constexpr (Scalar<T>) {
    if (bytes.size() < sizeof(T)) return false;
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&value), sizeof(T)));
  } else if constexpr (Record<T>) {
    return std::apply([&](auto&... field) { return (read(bytes, field) && ...); },
                      T::fields(value));
  } else {
    if constexpr (Resizable<T>) {
      std::uint32_t size = 0;
      if (!read(bytes, size) || size > bytes.size()) return false;
      value.resize(size);
    }
    if constexpr (std::is_same_v<T, std::string>) {
      bytes.remove_prefix(bytes.copy(value.data(), value.size()));
    } else {
      for (auto& element : value) {
        if (!read(bytes, element)) return false;
      }
    }
  }
  return true;
}

}  // namespace archive

template <class T>
std::string serialize(const T& value) {
  std::string bytes;
  archive::write(bytes, value);
  return bytes;
}

/// Nothing unless `bytes` are exactly one `T`.
template <class T>
std::optional<T> deserialize(std::string_view bytes) {
  T value{};
  if (!archive::read(bytes, value) || !bytes.empty()) return std::nullopt;
  return value;
}

}  // namespace tideline::compiler
