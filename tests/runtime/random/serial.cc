#include "tests/runtime/random/serial.h"

#include <algorithm>

namespace tideline::test {
namespace {

using Kind = Step::Kind;

/// The program's buffers, and for each element whether a task that did not succeed last wrote it.
class SerialMachine {
 public:
  explicit SerialMachine(std::span<const std::size_t> sizes) {
    for (const std::size_t size : sizes) {
      values_.emplace_back(size);
      spoilt_.emplace_back(size);
    }
  }

  Outcome run(const Step& step, bool may_run) {
    for (std::size_t buffer = kFirstScratch; step.starts_round && buffer < values_.size();
         ++buffer) {
      std::ranges::fill(values_[buffer], 0);
      spoilt_[buffer].assign(values_[buffer].size(), false);
    }
    if (step.kind == Kind::kPeek || step.kind == Kind::kPoke) return touch_in_place(step);
    if (step.condition) {
      const RandomView& flag = step.condition->flag;
      for (std::size_t i = 0; i < flag.size(); ++i)
        may_run &= !spoilt_[flag.buffer][flag.position(i)];
      const bool is_set = std::ranges::any_of(get(flag), [](Word word) { return word != 0; });
      if (may_run && is_set != step.condition->runs_if_set) return {};
    }
    for (const RandomView& view : step.views) {
      for (std::size_t i = 0; i < view.size(); ++i) {
        if (!spoilt_[view.buffer][view.position(i)]) continue;
        may_run &= !reads(view);
        if (view.mode == AccessMode::kWrite) values_[view.buffer][view.position(i)] = 0;
      }
    }
    Outcome outcome{.succeeded = may_run && !step.throws,
                    .ran = may_run && step.kind == Kind::kCall};
    if (outcome.succeeded) outcome.values = perform(step);
    for (const RandomView& view : step.views) {
      for (std::size_t i = 0; i < view.size() && view.mode != AccessMode::kRead; ++i) {
        spoilt_[view.buffer][view.position(i)] = !outcome.succeeded;
      }
    }
    for (const RandomView& view : step.delegated) {
      for (std::size_t i = 0; i < view.size() && !outcome.succeeded; ++i) {
        if (view.mode != AccessMode::kRead) spoilt_[view.buffer][view.position(i)] = true;
      }
    }
    return outcome;
  }

 private:
  Outcome touch_in_place(const Step& step) {
    const RandomView& view = step.views[0];
    if (step.kind == Kind::kPoke) {
      put(view, upload_values(step));
      return {};
    }
    Outcome outcome{.values = get(view)};
    for (std::size_t i = 0; i < view.size(); ++i) {
      if (spoilt_[view.buffer][view.position(i)]) outcome.failed.push_back(i);
    }
    return outcome;
  }

  std::vector<Word> perform(const Step& step) {
    if (step.kind == Kind::kDownload) return get(step.views[0]);
    if (step.kind == Kind::kCopy) put(step.views[1], get(step.views[0]));
    if (step.kind == Kind::kUpload) put(step.views[0], upload_values(step));
    if (step.kind == Kind::kFill) put(step.views[0], std::vector(step.views[0].size(), step.salt));
    if (step.kind == Kind::kLaunch || step.kind == Kind::kCall) {
      std::vector<Rows> rows;
      rows.reserve(step.views.size());
      for (const RandomView& view : step.views) {
        rows.push_back({values_[view.buffer].data() + view.offset, view.stride});
      }
      mix(step, rows);
    }
    return {};
  }

  std::vector<Word> get(const RandomView& view) const {
    std::vector<Word> values(view.size());
    for (std::size_t i = 0; i < view.size(); ++i)
      values[i] = values_[view.buffer][view.position(i)];
    return values;
  }

  void put(const RandomView& view, const std::vector<Word>& values) {
    for (std::size_t i = 0; i < view.size(); ++i)
      values_[view.buffer][view.position(i)] = values[i];
  }

  std::vector<std::vector<Word>> values_;
  std::vector<std::vector<bool>> spoilt_;
};

}  // namespace

const char* const kMixSource = R"(
  typedef struct { uint rows, columns, reads, write_step; } Shape;

  uint absorb(uint hash, global const uint* data, ulong stride, Shape shape) {
    for (uint row = 0; shape.reads && row < shape.rows; ++row) {
      for (uint column = 0; column < shape.columns; ++column) {
        hash = (hash ^ data[row * stride + column]) * 16777619u + 1;
      }
    }
    return hash;
  }

  void emit(uint hash, global uint* data, ulong stride, Shape shape) {
    for (uint row = 0; shape.write_step && row < shape.rows; ++row) {
      for (uint column = 0; column < shape.columns; column += shape.write_step) {
        global uint* word = data + row * stride + column;
        *word = (shape.reads ? *word * 31 : 0) + hash + row * 1000 + column;
      }
    }
  }

  kernel void mix_views(uint hash, uint delay, global uint* a, ulong a_stride, Shape a_shape,
                        global uint* b, ulong b_stride, Shape b_shape,
                        global uint* c, ulong c_stride, Shape c_shape) {
    for (volatile uint i = 0; i < delay * 200; i = i + 1) {}
    hash = absorb(absorb(absorb(hash, a, a_stride, a_shape), b, b_stride, b_shape), c, c_stride,
                  c_shape);
    emit(hash, b, b_stride, b_shape);
    emit(hash, c, c_stride, c_shape);
  })";

void mix(const Step& step, std::span<const Rows> views) {
  Word hash = step.salt;
  for (const bool writing : {false, true}) {
    for (std::size_t index = 0; index < views.size(); ++index) {
      const RandomView& view = step.views[index];
      if (writing ? view.mode == AccessMode::kRead : !reads(view)) continue;
      for (Word row = 0; row < view.rows; ++row) {
        for (Word column = 0; column < view.columns; column += view.is_partial ? 2 : 1) {
          Word& word = views[index].data[row * views[index].stride + column];
          if (writing) {
            word =
                (view.mode == AccessMode::kReadWrite ? word * 31 : 0) + hash + row * 1000 + column;
          } else {
            hash = (hash ^ word) * 16777619U + 1;
          }
        }
      }
    }
  }
}

std::vector<Word> upload_values(const Step& step) {
  std::vector<Word> values(step.views[0].size());
  Word next = step.salt;
  for (Word& value : values) value = next += 7;
  return values;
}

std::vector<Outcome> run_serially(const RandomProgram& program, std::span<const Stop> stops) {
  SerialMachine machine(program.buffer_sizes);
  std::vector<Outcome> outcomes;
  std::vector<std::size_t> ancestors;
  while (outcomes.size() < program.steps.size()) {
    const std::size_t index = outcomes.size();
    const Step& step = program.steps[index];
    const bool follows_failure = std::ranges::any_of(
        step.after, [&](std::size_t earlier) { return !outcomes[earlier].succeeded; });
    const Outcome& outcome = outcomes.emplace_back(
        stops[index] == Stop::kWithdrawn
            ? Outcome()
            : machine.run(step, !follows_failure && stops[index] == Stop::kNone));

    // A parent's handle fails with its descendants.
    std::erase_if(ancestors, [&](std::size_t ancestor) {
      return ancestor + program.steps[ancestor].descendants < index;
    });
    for (const std::size_t ancestor : ancestors) outcomes[ancestor].succeeded &= outcome.succeeded;
    const bool has_children = outcome.ran && outcome.succeeded;
    has_children ? ancestors.push_back(index) : outcomes.resize(index + 1 + step.descendants);
  }
  return outcomes;
}

}  // namespace tideline::test
