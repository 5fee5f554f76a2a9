// The shape of a pipeline-parallel decoder. Each device has some of the layers, with their weights
// and a cache that grows by one row at each step. One plan serves every step of every sequence, and
// the host reads each token.
//
// usage: decoder [DEVICES]

#include <cstdint>
#include <cstdio>
#include <random>
#include <vector>

#include <tideline/tideline.h>

namespace tl = tideline;

namespace {

using Word = std::uint32_t;

constexpr std::size_t kWidth = 64;
constexpr std::size_t kLayers = 4;
constexpr std::size_t kSteps = 16;
constexpr Word kVocabulary = 1000;

// Integers stand in for a real model's floats, so that every device gives the same tokens.
constexpr const char* kSource = R"(
  kernel void embed(uint token, global uint* state) {
    state[get_global_id(0)] = token * 2654435761u + get_global_id(0);
  }

  kernel void project(global const uint* weights, global const uint* state, global uint* row) {
    const size_t i = get_global_id(0), width = get_global_size(0);
    uint sum = 0;
    for (size_t j = 0; j < width; ++j) sum += weights[i * width + j] * state[j];
    row[i] = sum >> 7;
  }

  kernel void attend(ulong words, global const uint* cache, global uint* state) {
    const size_t i = get_global_id(0);
    for (size_t at = i; at < words; at += get_global_size(0)) state[i] = state[i] * 3 + cache[at];
  })";

std::vector<Word> weights_of(std::size_t layer) {
  std::mt19937 random(layer);
  std::vector<Word> weights(kWidth * kWidth);
  for (Word& weight : weights) weight = static_cast<Word>(random());
  return weights;
}

/// Decodes two sequences side by side, and returns their tokens in turn.
std::vector<Word> decode(const char* devices) {
  tl::Runtime rt({.devices = devices});
  const tl::Program program = rt.compile(kSource);
  const tl::Grid grid{.group_size = {kWidth}};
  const auto device_of = [&](std::size_t layer) -> tl::DeviceContext& {
    return *rt.devices()[layer * rt.devices().size() / kLayers];
  };
  struct Sequence {
    tl::Buffer<Word> caches, output;
    Word token;
  };
  const auto start = [&](Word token) {
    return Sequence{rt.buffer<Word>(kLayers * kSteps * kWidth), rt.buffer<Word>(1), token};
  };
  Sequence sequences[] = {start(1), start(2)};

  const tl::Graph step = rt.graph();
  const auto token = step.param(Word{0});
  const auto used = step.param(std::size_t{0}), grown = step.param(kWidth);
  const auto state = step.scratch<Word>(kWidth);
  step.task("embed")
      .on(device_of(0))
      .launch(program.kernel("embed"), grid, token, tl::write(state, tl::discard));
  for (std::size_t layer = 0; layer < kLayers; ++layer) {
    const auto cache = sequences[0].caches.slice(layer * kSteps * kWidth, kSteps * kWidth);
    step.task("project")
        .on(device_of(layer))
        .launch(program.kernel("project"), grid, tl::read(rt.buffer(weights_of(layer))),
                tl::read(state), tl::write(cache.window(used, kWidth), tl::discard));
    step.task("attend")
        .on(device_of(layer))
        .launch(program.kernel("attend"), grid, grown, tl::read(cache.window(0, grown)),
                tl::read_write(state));
  }
  step.task("pick").on(device_of(kLayers - 1)).copy(state.slice(0, 1), sequences[0].output);
  // One sequence is in the early layers while the other is in the late ones.
  const tl::Plan plan = step.compile({.max_in_flight = 2});

  std::vector<Word> tokens;
  for (std::size_t row = 0; row <= kSteps; ++row) {
    for (Sequence& sequence : sequences) {
      if (row != 0)
        tokens.push_back(sequence.token = rt.download(sequence.output)[0] % kVocabulary);
      if (row == kSteps) continue;
      plan.run(tl::bind(token, sequence.token), tl::bind(used, row * kWidth),
               tl::bind(grown, (row + 1) * kWidth), tl::bind(sequences[0].caches, sequence.caches),
               tl::bind(sequences[0].output, sequence.output));
    }
  }
  for (const tl::DeviceContext* device : rt.devices()) {
    std::printf("%s moved %lu KiB\n", device->name().c_str(),
                device->statistics().transfer_bytes >> 10);
  }
  return tokens;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<Word> tokens = decode(argc > 1 ? argv[1] : "sim:0-3");
  for (const Word token : tokens) std::printf("%u ", token);
  std::printf("\n");
  if (tokens != decode("cpu")) return 1;
  std::printf("the same %zu tokens as on the CPU\n", tokens.size());
}
