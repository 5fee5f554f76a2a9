#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tideline::compiler {

/// Compiled kernels and their measured times, on disk. Any number of threads and processes may
/// share a directory with no lock: an entry appears whole, by a rename, and is checked when read. A
/// cache that cannot be read or written costs time and nothing else.
class Cache {
 public:
  static constexpr std::uintmax_t kDefaultCapacity = std::uintmax_t{256} << 20;

  /// With an empty `directory`, it keeps nothing.
  explicit Cache(std::string directory, std::uintmax_t capacity = kDefaultCapacity)
      : directory_(std::move(directory)), capacity_(capacity) {}

  /// The one that the environment names.
  static Cache of_user();

  /// What `build` returns: now, or at an earlier call with equal `inputs` if that `is_current`.
  std::string get(const std::vector<std::string>& inputs, const std::function<std::string()>& build,
                  const std::function<bool(std::string_view)>& is_current = nullptr) const;

  /// For an entry that changes over time: what was last `put` with equal `inputs`, if it is intact.
  std::optional<std::string> find(const std::vector<std::string>& inputs) const;
  void put(const std::vector<std::string>& inputs, const std::string& payload) const;

 private:
  std::optional<std::string> load(const std::string& key) const;
  void store(const std::string& key, const std::string& payload) const;
  /// Removes the entries that were used longest ago, until the rest fit.
  void trim() const;

  std::string directory_;
  std::uintmax_t capacity_;
};

}  // namespace tideline::compiler
