#include "devices/compiler/seal.h"

// Spares users one more shared library.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/errors.h"

namespace tideline::compiler {

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return str_format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string seal(std::string payload, std::string_view label) {
  payload += label;
  payload += digest(payload);
  return payload;
}

std::optional<std::string_view> unseal(std::string_view sealed, std::string_view label) {
  if (sealed.size() < kDigestLength) return std::nullopt;
  const std::string_view covered = sealed.substr(0, sealed.size() - kDigestLength);
  if (!covered.ends_with(label) || !sealed.ends_with(digest(covered))) return std::nullopt;
  return covered.substr(0, covered.size() - label.size());
}

}  // namespace tideline::compiler
