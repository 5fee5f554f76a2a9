#include "tools/workloads/hash_job.h"

namespace tideline::workloads {
namespace {

std::uint64_t stir(std::uint64_t hash) {
  hash *= 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}

/// Applies `steps` steps of x -> ax + c. Two steps are again of that form, so the step can be
/// doubled.
std::uint64_t leap(std::uint64_t x, std::uint64_t steps) {
  for (std::uint64_t a = 6364136223846793005, c = 1; steps != 0; steps /= 2, c += a * c, a *= a) {
    if (steps % 2 != 0) x = a * x + c;
  }
  return x;
}

}  // namespace

void hash_on_host(const HashJob& job, std::span<const std::uint64_t* const> inputs,
                  std::uint64_t* output) {
  for (std::size_t lane = 0; lane < HashJob::kLanes; ++lane) {
    std::uint64_t hash = stir(job.seed + lane);
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      const std::size_t words = job.input_words[input];
      for (std::size_t i = 0; i < words; ++i) hash = stir(hash ^ inputs[input][lane * words + i]);
    }
    if (lane == 0) hash = leap(hash, job.steps);
    for (std::size_t i = 0; i < job.output_words; ++i) *output++ = stir(hash + i);
  }
}

}  // namespace tideline::workloads
