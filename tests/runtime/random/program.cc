#include "tests/runtime/random/program.h"

#include <algorithm>
#include <utility>

namespace tideline::test {
namespace {

using Kind = Step::Kind;

constexpr std::size_t kMostElements = 600;
constexpr std::size_t kMostScratch = 4;
/// Those take copies. This last one is used as any buffer is, so its first use may be a read.
constexpr std::size_t kFreeScratch = kFirstScratch + kMostScratch;
constexpr std::size_t kFreeScratchSize = 1000;

class Generator {
 public:
  Generator(std::mt19937_64& random, std::span<const std::size_t> sizes,
            const ProgramOptions& options)
      : random_(random), options_(options), program_{{sizes.begin(), sizes.end()}} {
    program_.buffer_sizes.resize(kFirstScratch + kMostScratch, kMostElements);
    program_.buffer_sizes.push_back(kFreeScratchSize);
  }

  RandomProgram generate() && {
    buffers_ = kSpareBuffer;
    while (options_.has_graphs && program_.graphs.size() < 3) program_.graphs.push_back(graph());
    is_recording_ = false;
    if (options_.has_graphs) buffers_ = kFirstScratch;
    while (program_.steps.size() < options_.steps)
      options_.has_bursts&& one_in(20) ? add_burst() : add_step();
    // At the end everything is read: in pieces where failures will have spoilt parts of it.
    for (std::size_t buffer = 0; buffer < buffers_; ++buffer) {
      const std::size_t size = program_.buffer_sizes[buffer];
      const std::size_t piece = options_.is_hostile || options_.has_faults ? size / 16 + 1 : size;
      for (std::size_t offset = 0; offset < size; offset += piece) {
        program_.steps.push_back({.kind = Kind::kDownload,
                                  .views = {{buffer, offset, 1, std::min(piece, size - offset)}}});
      }
    }
    return std::move(program_);
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool one_in(std::size_t count) { return below(count) == 0; }

  /// A view of the given shape, if it is not 0 x 0 and fits. Views crowd around a few places, and
  /// most tiles have one stride, as in real programs.
  RandomView view(AccessMode mode, std::size_t rows = 0, std::size_t columns = 0) {
    if (rows == 0) {
      rows = one_in(2) ? 1 : 1 + below(12);
      columns = one_in(30) ? 0 : 1 + below(rows == 1 ? kMostElements : 24);
    }
    RandomView view{.buffer = below(buffers_), .rows = rows, .columns = columns, .mode = mode};
    if (is_recording_ && one_in(5)) view.buffer = kFreeScratch;
    // After a fault, the program cannot know which elements a partial write finds as zeros.
    view.is_partial = mode == AccessMode::kWrite && !options_.has_faults;
    if (rows != 1) view.stride = one_in(5) ? columns + below(40) : 64;
    const std::size_t extent = (rows - 1) * view.stride + columns;
    const std::size_t room = program_.buffer_sizes[view.buffer] - extent - kMostShift;
    view.offset = std::min(room, below(3) * (room / 2) + below(kMostElements / 2));
    if (one_in(3)) view.offset -= view.offset % 16;
    return view;
  }

  std::vector<RandomView> views(Kind kind) {
    if (kind == Kind::kLaunch || kind == Kind::kCall) {
      return {view(AccessMode::kRead), view(static_cast<AccessMode>(below(4))),
              view(static_cast<AccessMode>(below(4)))};
    }
    if (kind == Kind::kDownload) return {view(AccessMode::kRead)};
    if (kind == Kind::kFill) return {view(AccessMode::kDiscard)};
    if (kind == Kind::kUpload || kind == Kind::kPeek || kind == Kind::kPoke) {
      // An upload has no handle to wait for, so it stays away from wrapped memory.
      for (;;) {
        const RandomView drawn =
            view(kind == Kind::kUpload ? AccessMode::kDiscard : AccessMode::kRead);
        const bool is_wrapped = options_.has_wrapped_memory && drawn.buffer == kWrappedBuffer;
        if (is_wrapped == (kind != Kind::kUpload)) return {drawn};
      }
    }
    if (kind != Kind::kCopy) return {};
    const RandomView shaped = view(AccessMode::kRead);
    std::vector both = {shaped, one_in(2) ? view(AccessMode::kRead, 1, shaped.size())
                                          : view(AccessMode::kRead, shaped.rows, shaped.columns)};
    if (one_in(2)) std::swap(both[0], both[1]);
    both[1].mode = AccessMode::kDiscard;
    return both;
  }

  Kind task_kind() {
    const std::size_t choice = below(11);
    if (choice < 8) return choice < 3 && options_.has_calls ? Kind::kCall : Kind::kLaunch;
    return choice < 10 ? Kind::kCopy : Kind::kFill;
  }

  Step step(Kind kind) {
    return {.kind = kind,
            .views = views(kind),
            .salt = static_cast<Word>(random_()),
            .device = below(1 << 20),
            .delay = one_in(6) ? static_cast<Word>(below(100)) : 0,
            .priority = one_in(8) ? static_cast<int>(below(5)) - 2 : 0,
            .throws = options_.is_hostile && kind == Kind::kCall && one_in(10)};
  }

  void maybe_follow_one_of(std::vector<Step>& steps, Step& step) {
    if (steps.empty() || !one_in(10)) return;
    const std::size_t earlier = below(steps.size());
    if (!steps[earlier].is_task() || steps[earlier].is_in_run || steps[earlier].is_child) return;
    steps[earlier].keeps_handle = true;
    step.after = {earlier};
  }

  RandomGraph graph() {
    RandomGraph graph{.max_in_flight = 1 + below(3), .policy = below(4), .is_nested = one_in(4)};
    if (options_.has_joint_pieces) graph.max_in_flight = 1;
    // Half of them keep to one device, which makes for long pieces.
    const std::size_t device = one_in(2) && !options_.has_joint_pieces ? below(1 << 20) : 0;
    std::vector<Step> scratch_readers;
    std::size_t scratch = kFirstScratch;
    for (std::size_t left = 1 + below(20); left != 0 || !scratch_readers.empty();) {
      Step next;
      if (left == 0 || (!scratch_readers.empty() && one_in(3))) {
        next = std::move(scratch_readers.back());
        scratch_readers.pop_back();
      } else {
        --left;
        next = step(task_kind());
      }
      if (next.kind == Kind::kLaunch) {
        next.takes_salt = one_in(3);
        for (RandomView& view : next.views)
          view.is_window = view.stride == 0 && one_in(options_.has_joint_pieces ? 60 : 6);
      } else if (next.kind == Kind::kCopy && next.views[0].buffer < kFirstScratch &&
                 scratch < kFirstScratch + kMostScratch) {
        Step& reader = scratch_readers.emplace_back(next);
        next.views[1] = reader.views[0] = {scratch++, 0, 1, next.views[0].size()};
        next.views[1].mode = AccessMode::kDiscard;
        reader.device = below(1 << 20);
      }
      if (device != 0) next.device = device;
      maybe_follow_one_of(graph.steps, next);
      graph.steps.push_back(std::move(next));
    }
    return graph;
  }

  void write_out(Step& run) {
    run.run = {.graph = below(program_.graphs.size()),
               // A repetition fails as one task, which a list of tasks cannot express.
               .rounds = !options_.is_hostile && one_in(5) ? 2 + below(2) : 1,
               .shift = one_in(2) ? below(kMostShift + 1) : 0,
               .takes_spare = one_in(3)};
    if (one_in(2)) run.salt = 0;
    const std::vector<std::size_t> outside = run.after;
    for (std::size_t round = 0; round < run.run.rounds; ++round) {
      const std::size_t first = program_.steps.size();
      for (Step task : program_.graphs[run.run.graph].steps) {
        task.is_in_run = true;
        task.starts_round = program_.steps.size() == first;
        if (task.takes_salt) task.salt = run.salt;
        for (std::size_t& earlier : task.after) earlier += first;
        task.after.insert(task.after.end(), outside.begin(), outside.end());
        for (RandomView& view : task.views) {
          if (view.is_window) view.offset += run.run.shift;
          if (view.buffer == 0 && run.run.takes_spare) view.buffer = kSpareBuffer;
        }
        run.after.push_back(program_.steps.size());
        program_.steps.push_back(std::move(task));
      }
    }
  }

  /// Adds an eager task that may be dynamic in any way, and then its descendants.
  void add_dynamic(Step task, std::size_t depth) {
    if (task.kind == Kind::kFill && one_in(2)) task.salt = 0;  // So that flags change both ways.
    if (one_in(4)) task.condition = {view(AccessMode::kRead, 1, 1 + below(2)), one_in(2)};
    if (task.kind <= Kind::kCall) task.views[0].is_snapshot = one_in(4);
    task.is_withdrawn = one_in(task.is_gated ? 3 : 8);
    const bool is_parent = task.kind == Kind::kCall && depth < 3 && one_in(2);
    const std::size_t index = program_.steps.size();
    program_.steps.push_back(std::move(task));
    for (std::size_t left = is_parent ? 1 + below(4) : 0; left != 0; --left) {
      Step child = step(task_kind());
      child.is_child = true;
      child.is_cancelled = options_.is_hostile && one_in(25);
      // With no byte, a child would not take its parent's place.
      while (child.views[0].size() == 0) child.views = views(child.kind);
      add_dynamic(std::move(child), depth + 1);
    }

    Step& parent = program_.steps[index];
    parent.descendants = program_.steps.size() - index - 1;
    const auto delegate = [&](RandomView view) {
      // A `write` needs no valid bytes, so the children find the failures themselves.
      if (options_.is_hostile) view.mode = AccessMode::kWrite;
      view.is_snapshot = false;
      parent.delegated.push_back(view);
    };
    for (const Step& descendant : std::span(program_.steps).last(parent.descendants)) {
      std::ranges::for_each(descendant.views, delegate);
      if (descendant.condition) delegate(descendant.condition->flag);
    }
  }

  void add_burst() {
    constexpr Word kLongDelay = 10'000;
    const RandomView link = view(AccessMode::kReadWrite, 1, 1);
    std::size_t device = below(1 << 20);
    for (std::size_t i = 0, count = 60 + below(100); i < count; ++i) {
      Step& launch = program_.steps.emplace_back(step(Kind::kLaunch));
      if (one_in(50)) device = below(1 << 20);
      launch.device = device;
      launch.delay = i == 0 ? kLongDelay : 0;
      launch.views.back() = link;
      launch.keeps_handle = options_.is_hostile || options_.has_wrapped_memory || one_in(40);
    }
  }

  void add_step() {
    Kind kind = one_in(12) ? Kind::kUpload : task_kind();
    if (options_.has_graphs && one_in(3)) kind = Kind::kRun;
    if (one_in(25)) kind = one_in(6) ? Kind::kWaitAll : Kind::kDownload;
    if (options_.is_hostile && one_in(12)) kind = Kind::kOpenGate;
    if (options_.has_wrapped_memory && one_in(6)) kind = one_in(2) ? Kind::kPeek : Kind::kPoke;
    Step next = step(kind);
    if (next.is_task()) {
      next.keeps_handle = options_.is_hostile || options_.has_wrapped_memory || one_in(3);
      next.is_gated = options_.is_hostile && one_in(kind == Kind::kRun ? 4 : 8);
      // Only behind a gate is it certain which tasks of a run a cancellation skips.
      next.is_cancelled =
          kind == Kind::kRun ? next.is_gated && one_in(4) : options_.is_hostile && one_in(25);
      maybe_follow_one_of(program_.steps, next);
    }
    if (options_.is_dynamic && kind < Kind::kRun) return add_dynamic(std::move(next), 0);
    if (kind == Kind::kRun) write_out(next);
    program_.steps.push_back(std::move(next));
  }

  std::mt19937_64& random_;
  const ProgramOptions options_;
  RandomProgram program_;
  bool is_recording_ = true;
  std::size_t buffers_ = 0;  // How many of them new views choose from.
};

}  // namespace

RandomProgram make_program(std::mt19937_64& random, std::span<const std::size_t> buffer_sizes,
                           const ProgramOptions& options) {
  return Generator(random, buffer_sizes, options).generate();
}

}  // namespace tideline::test
