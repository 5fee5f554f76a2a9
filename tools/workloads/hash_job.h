#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tideline::workloads {

/// The first argument of the kernels of hash.cl.
struct HashJob {
  static constexpr std::size_t kLanes = 32;
  static constexpr std::size_t kMaxInputs = 16;

  std::uint64_t seed = 0;
  std::uint64_t steps = 0;  ///< Steps of work.
  /// For each lane, as is `input_words`. An unused input has 0 words.
  std::uint32_t output_words = 0;
  std::array<std::uint32_t, kMaxInputs> input_words = {};
};

/// Computes the result of those kernels on the host, in time logarithmic in the steps.
void hash_on_host(const HashJob& job, std::span<const std::uint64_t* const> inputs,
                  std::uint64_t* output);

}  // namespace tideline::workloads
