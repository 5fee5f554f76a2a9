#include "tools/workloads/pipeline.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include <fmt/format.h>

#include "tools/workloads/pipeline_kernels.h"

namespace tideline::workloads {
namespace {

using Word = std::uint32_t;

constexpr std::size_t kGroupSize = 256;

std::size_t words_of(const PipelineOptions& options) {
  return std::max<std::size_t>(divide_up(options.bytes, sizeof(Word)), 1);
}

class Pipeline final : public Workload {
 public:
  Pipeline(Runtime& runtime, const PipelineOptions& options)
      : runtime_(runtime),
        words_(words_of(options)),
        chunks_(std::min(options.chunks, words_)),
        steps_(static_cast<Word>(options.steps)),
        input_(runtime.buffer<Word>(words_)),
        output_(runtime.buffer<Word>(words_)),
        host_(words_),
        advance_(runtime.load(pipeline_kernels()).kernel("advance")) {}

  Description describe() const override {
    const std::size_t bytes = words_ * sizeof(Word);
    return {fmt::format("{} bytes in {} chunks, with {} steps of work on each word", bytes, chunks_,
                        steps_),
            {{"bytes", bytes}, {"chunks", chunks_}, {"steps", steps_}}};
  }

  /// Each run has new inputs, so stale data from an earlier run gives a wrong result.
  void reset() override {
    std::iota(host_.begin(), host_.end(), ++first_input_);
    runtime_.upload(input_, host_);
  }

  void submit(Dispatcher& dispatcher) override {
    const std::vector<DeviceContext*>& devices = runtime_.devices();
    for (std::size_t chunk = 0; chunk < chunks_; ++chunk) {
      const auto [first, count] = range(chunk);
      dispatcher.launch({fmt::format("advance({})", chunk), devices[chunk % devices.size()]},
                        advance_,
                        {.groups = {divide_up(count, kGroupSize)}, .group_size = {kGroupSize}},
                        read(input_.slice(first, count)),
                        write(output_.slice(first, count), discard), count, steps_);
      dispatcher.write_back(output_.slice(first, count));
    }
  }

  std::optional<std::string> check() override {
    // All the steps together are again one step of the form x -> ax + c.
    Word a = 1;
    Word c = 0;
    for (Word step = 0; step < steps_; ++step) {
      a *= 1664525u;
      c = c * 1664525u + 1013904223u;
    }
    runtime_.download(output_, host_);
    for (std::size_t i = 0; i < words_; ++i) {
      const Word expected = a * (first_input_ + static_cast<Word>(i)) + c;
      if (host_[i] == expected) continue;
      return fmt::format("word {} is {}, and should be {}", i, host_[i], expected);
    }
    return std::nullopt;
  }

 private:
  /// A chunk's first word, and how many it has. The first chunks take what is left over.
  std::pair<std::size_t, std::size_t> range(std::size_t chunk) const {
    const std::size_t least = words_ / chunks_;
    const std::size_t longer = words_ % chunks_;
    return {chunk * least + std::min(chunk, longer), least + (chunk < longer ? 1 : 0)};
  }

  Runtime& runtime_;
  std::size_t words_;
  std::size_t chunks_;
  Word steps_;
  Word first_input_ = 0;
  Buffer<Word> input_;
  Buffer<Word> output_;
  std::vector<Word> host_;  // The inputs, until the results replace them.
  Kernel advance_;
};

}  // namespace

Demand demand_of(const PipelineOptions& options) {
  const auto words = static_cast<double>(words_of(options));
  // The host holds the array and two buffers.
  return {.host_bytes = 3 * words * sizeof(Word),
          .tasks = std::min(static_cast<double>(options.chunks), words),
          .operations = words * static_cast<double>(options.steps)};
}

std::unique_ptr<Workload> make_pipeline(Runtime& runtime, const PipelineOptions& options) {
  return std::make_unique<Pipeline>(runtime, options);
}

}  // namespace tideline::workloads
