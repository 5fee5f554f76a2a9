#include <array>
#include <cmath>
#include <cstdio>
#include <vector>

#include "benchmarks/measure.h"
#include "benchmarks/multi_gpu/cases.h"

namespace tideline::benchmarks {
namespace {

constexpr std::size_t kPlane = std::size_t{96} * 96;
constexpr std::size_t kSlab = kPlane * 96 / kParts;
constexpr std::size_t kGroups = kSlab / 256;
constexpr Grid kSlabGrid{{kGroups}, {256}};

/// One graph has eight steps, and a second launch of it is always queued behind the first.
class PlainSolver {
 public:
  explicit PlainSolver(const PlainParts& parts) : parts_(parts) {
    PLAIN_CUDA(cuMemHostAlloc, reinterpret_cast<void**>(&flags_), 2 * sizeof(int), 0);
    for (CUevent& event : ended_) PLAIN_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    graph_ = parts.capture([&] {
      for (int step = 0; step < 8; ++step) enqueue_step();
    });
  }

  /// Returns its seconds.
  double solve() const {
    const std::vector<double> ones(kSlab, 1);
    for (const Slab& slab : slabs_) {
      PLAIN_CUDA(cuMemcpyHtoD, slab.r, ones.data(), kSlab * 8);
      PLAIN_CUDA(cuMemcpyHtoD, slab.p + kPlane * 8, ones.data(), kSlab * 8);
      PLAIN_CUDA(cuMemsetD8, slab.x, 0, kSlab * 8);
      PLAIN_CUDA(cuMemsetD8, slab.state, 0, 8);
    }
    PLAIN_CUDA(cuStreamSynchronize, nullptr);
    CUstream stream = parts_.first_stream();
    return seconds_of([&] {
      for (std::size_t launch = 0;; ++launch) {
        PLAIN_CUDA(cuGraphLaunch, graph_, stream);
        PLAIN_CUDA(cuMemcpyDtoHAsync, flags_ + launch % 2, slabs_[0].state, sizeof(int), stream);
        PLAIN_CUDA(cuEventRecord, ended_[launch % 2], stream);
        if (launch == 0) continue;
        PLAIN_CUDA(cuEventSynchronize, ended_[(launch - 1) % 2]);
        if (flags_[(launch - 1) % 2] != 0) break;
      }
      PLAIN_CUDA(cuStreamSynchronize, stream);
    });
  }

  std::vector<double> first_slab() const {
    std::vector<double> x(kSlab);
    PLAIN_CUDA(cuMemcpyDtoH, x.data(), slabs_[0].x, kSlab * 8);
    return x;
  }

 private:
  static CUdeviceptr doubles(std::size_t count) { return PlainParts::allocate(count * 8); }

  struct Slab {
    CUdeviceptr x = doubles(kSlab), r = doubles(kSlab), q = doubles(kSlab);
    CUdeviceptr p = doubles(kSlab + 2 * kPlane), sums = doubles(2 * kGroups);
    CUdeviceptr dots = doubles(2 * kParts), next = doubles(kParts), state = doubles(1);
  };

  /// Gives each part the others' `bytes` of `list`.
  void share(CUdeviceptr Slab::* list, std::size_t bytes, std::size_t event) const {
    for (std::size_t part = 0; part < kParts; ++part) parts_.record(part, event);
    for (std::size_t part = 0; part < kParts; ++part) {
      for (std::size_t other = 0; other < kParts; ++other) {
        if (other == part) continue;
        parts_.wait(part, other, event);
        parts_.copy(part, slabs_[part].*list + other * bytes, slabs_[other].*list + other * bytes,
                    bytes);
      }
    }
  }

  void enqueue_step() const {
    constexpr std::size_t kHalo = kPlane * 8;
    for (std::size_t part = 0; part < kParts; ++part) parts_.record(part, 0);
    for (std::size_t part = 0; part < kParts; ++part) {
      const auto& [x, r, q, p, sums, dots, next, state] = slabs_[part];
      if (part != 0) {
        parts_.wait(part, part - 1, 0);
        parts_.copy(part, p, slabs_[part - 1].p + kSlab * 8, kHalo);
      }
      if (part + 1 != kParts) {
        parts_.wait(part, part + 1, 0);
        parts_.copy(part, p + kHalo + kSlab * 8, slabs_[part + 1].p + kHalo, kHalo);
      }
      parts_.launch(part, parts_.kernel("apply"), kSlabGrid, state, p, r, q, sums);
      parts_.launch(part, parts_.kernel("add_up"), {{2}, {256}}, state, sums, dots + part * 16);
    }
    share(&Slab::dots, 16, 1);
    for (std::size_t part = 0; part < kParts; ++part) {
      const auto& [x, r, q, p, sums, dots, next, state] = slabs_[part];
      parts_.launch(part, parts_.kernel("advance"), kSlabGrid, state, dots, p + kHalo, q, x, r,
                    sums);
      parts_.launch(part, parts_.kernel("add_up"), {{1}, {256}}, state, sums, next + part * 8);
    }
    share(&Slab::next, 8, 0);
    for (std::size_t part = 0; part < kParts; ++part) {
      const auto& [x, r, q, p, sums, dots, next, state] = slabs_[part];
      parts_.launch(part, parts_.kernel("turn"), kSlabGrid, state, dots, next, r, p + kHalo, state);
    }
  }

  const PlainParts& parts_;
  const std::array<Slab, kParts> slabs_ = {};
  int* flags_ = nullptr;
  std::array<CUevent, 2> ended_ = {};
  CUgraphExec graph_ = nullptr;
};

class TidelineSolver {
 public:
  TidelineSolver(const Parts& parts, bool is_split) : parts_(parts), is_split_(is_split) {
    const Graph step = runtime_.graph();
    add_step(step, [&](std::size_t count) { return step.scratch<double>(count); });
    plan_ = step.compile().repeat_until(states_.slice(0, 1), 10'000);
  }

  /// These two return their seconds.
  double solve() const {
    reset();
    return seconds_of([&] { plan_.run().wait(); });
  }
  double solve_eagerly(int steps) const {
    reset();
    return seconds_of([&] {
      for (int step = 0; step < steps; ++step)
        add_step(runtime_, [&](std::size_t count) { return runtime_.buffer<double>(count); });
      runtime_.wait_all();
    });
  }

  int steps() const { return runtime_.download(states_)[1]; }
  std::vector<double> first_slab() const { return runtime_.download(slab(x_, 0)); }

 private:
  template <class Target, class Temporary>
  void add_step(Target& target, Temporary temporary) const {
    is_split_ ? add_split_step(target, temporary(2), temporary(1)) : add_step_in_slabs(target);
  }

  template <class Target>
  void add_split_step(Target& target, const Buffer<double>& dots,
                      const Buffer<double>& next) const {
    const Buffer<double> p = p_.slice(kPlane, kParts * kSlab);
    const auto launch = [&](const char* kernel, const auto&... arguments) {
      target.task(kernel)
          .split(runtime_.devices())
          .launch(parts_.program.kernel(kernel), Range{p.size()}, arguments...);
    };
    launch("whole_apply", read(p, halo(kPlane)), read(r_, part), write(q_, part), reduce(dots));
    launch("whole_advance", dots, read(p, part), read(q_, part), read_write(x_, part),
           read_write(r_, part), reduce(next));
    launch("whole_turn", dots, next, read(r_, part), read_write(p, part));
    target.task("check").launch(parts_.program.kernel("check"), Range{1}, next,
                                states_.slice(0, 2));
  }

  template <class Target>
  void add_step_in_slabs(Target& step) const {
    const auto launch = [&](const char* kernel, const Grid& grid, std::size_t part,
                            const auto&... arguments) {
      step.task(kernel)
          .on(parts_.device(part))
          .launch(parts_.program.kernel(kernel), grid, read(never_), arguments...);
    };
    const auto sums_of = [&](std::size_t part, std::size_t lists) {
      return sums_.slice(part * 2 * kGroups, lists * kGroups);
    };
    for (std::size_t part = 0; part < kParts; ++part) {
      launch("apply", kSlabGrid, part, read(p_.slice(part * kSlab, kSlab + 2 * kPlane)),
             read(slab(r_, part)), write(slab(q_, part), discard),
             write(sums_of(part, 2), discard));
      launch("add_up", {{2}, {256}}, part, read(sums_of(part, 2)),
             write(dots_.slice(2 * part, 2), discard));
    }
    for (std::size_t part = 0; part < kParts; ++part) {
      launch("advance", kSlabGrid, part, read(dots_), read(slab_of_p(part)), read(slab(q_, part)),
             read_write(slab(x_, part)), read_write(slab(r_, part)),
             write(sums_of(part, 1), discard));
      launch("add_up", {{1}, {256}}, part, read(sums_of(part, 1)),
             write(next_.slice(part, 1), discard));
    }
    for (std::size_t part = 0; part < kParts; ++part) {
      launch("turn", kSlabGrid, part, read(dots_), read(next_), read(slab(r_, part)),
             read_write(slab_of_p(part)), read_write(states_.slice(2 * part, 2)));
    }
  }

  void reset() const {
    for (std::size_t part = 0; part < kParts; ++part) {
      const auto task = [&] { return runtime_.task().on(parts_.device(part)); };
      task().fill(slab(x_, part), 0.0);
      task().fill(slab(r_, part), 1.0);
      task().fill(slab_of_p(part), 1.0);
      task().fill(states_.slice(2 * part, 2), 0);
    }
    runtime_.wait_all();
  }

  static Buffer<double> slab(const Buffer<double>& all, std::size_t part) {
    return all.slice(part * kSlab, kSlab);
  }
  Buffer<double> slab_of_p(std::size_t part) const {
    return p_.slice(kPlane + part * kSlab, kSlab);
  }

  const Parts& parts_;
  const bool is_split_;
  Runtime& runtime_ = parts_.runtime;
  const Buffer<double> x_ = runtime_.buffer<double>(kParts * kSlab);
  const Buffer<double> r_ = runtime_.buffer<double>(kParts * kSlab);
  const Buffer<double> p_ = runtime_.buffer<double>(kParts * kSlab + 2 * kPlane);
  const Buffer<int> states_ = runtime_.buffer<int>(2 * kParts);
  const Buffer<int> never_ = runtime_.buffer<int>(1);
  const Buffer<double> q_ = runtime_.buffer<double>(kParts * kSlab);
  const Buffer<double> sums_ = runtime_.buffer<double>(kParts * 2 * kGroups);
  const Buffer<double> dots_ = runtime_.buffer<double>(2 * kParts);
  const Buffer<double> next_ = runtime_.buffer<double>(kParts);
  Plan plan_;
};

}  // namespace

void measure_solver(const Parts& parts) {
  const PlainSolver plain(parts.plain);
  const TidelineSolver planned(parts, /*is_split=*/false), split(parts, /*is_split=*/true);
  planned.solve();
  const int steps = planned.steps();
  std::printf("conjugate gradients take %d steps\n", steps);
  compare({.title = "conjugate gradients on 96 cubed", .unit = "us a step", .scale = 1e6 / steps},
          {{"the hand-written loop", [&] { return plain.solve(); }},
           {"Tideline", [&] { return planned.solve(); }}});
  require(planned.steps() == steps && planned.first_slab() == plain.first_slab(), "the solution");

  Comparison comparison = {"conjugate gradients, replayed", "us a step", 1e6 / steps};
  compare(comparison, {{"Tideline in slabs", [&] { return planned.solve(); }},
                       {"Tideline, split", [&] { return split.solve(); }}});
  require(std::abs(split.steps() - steps) <= 1, "the steps of the split launches");
  comparison.title = "conjugate gradients, eager";
  compare(comparison, {{"Tideline in slabs", [&] { return planned.solve_eagerly(steps); }},
                       {"Tideline, split", [&] { return split.solve_eagerly(steps); }}});
  require(std::abs(split.first_slab()[kPlane] - planned.first_slab()[kPlane]) < 1e-6,
          "the solution by split launches");
}

}  // namespace tideline::benchmarks
