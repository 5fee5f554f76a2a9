// The kernels of solver.cl, from the start until they have converged.

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <vector>

#include "benchmarks/measure.h"
#include "benchmarks/replay/cases.h"
#include "benchmarks/replay/hand_built.h"
#include "benchmarks/replay/solver_kernels.h"

namespace tideline::benchmarks {
namespace {

constexpr std::uint32_t kSide = 100;
constexpr std::size_t kUnknowns = std::size_t{kSide} * kSide;
constexpr Grid kSolverGrid{{(kUnknowns + 255) / 256}, {256}};
constexpr double kTolerance = 1e-8;

class PlainSolver {
 public:
  void add_step(HandBuilt& graph) const {
    const struct {
      std::uint32_t side;
      CUdeviceptr pointers[5];
    } apply{kSide, {p_.at(), r_.at(), q_.at(), pq_.at(), rr_.at()}};
    const struct {
      std::uint32_t side;
      CUdeviceptr pointers[7];
    } advance{kSide, {pq_.at(), rr_.at(), p_.at(), q_.at(), x_.at(), r_.at(), next_rr_.at()}};
    const struct {
      std::uint32_t side;
      double tolerance;
      CUdeviceptr pointers[6];
    } turn{kSide, kTolerance, {rr_.at(), next_rr_.at(), r_.at(), p_.at(), steps_.at(), flag()}};
    graph.append(apply_, kSolverGrid, apply);
    graph.append(advance_, kSolverGrid, advance);
    graph.append(turn_, kSolverGrid, turn);
  }

  void reset() const {
    x_.set(std::vector<double>(kUnknowns));
    r_.set(std::vector<double>(kUnknowns, 1));
    p_.set(std::vector<double>(kUnknowns, 1));
  }

  CUdeviceptr flag() const { return is_solved_.at(); }
  bool is_solved() const { return is_solved_.get()[0] != 0; }
  std::vector<double> solution() const { return x_.get(); }

 private:
  const Image ptx_ = solver_kernels()[1];
  const Entry apply_ = load_entry(ptx_, "apply");
  const Entry advance_ = load_entry(ptx_, "advance");
  const Entry turn_ = load_entry(ptx_, "turn");
  const PlainArray<double> x_{kUnknowns}, r_{kUnknowns}, p_{kUnknowns}, q_{kUnknowns};
  const PlainArray<double> pq_{kSolverGrid.groups.x}, rr_{kSolverGrid.groups.x};
  const PlainArray<double> next_rr_{kSolverGrid.groups.x};
  const PlainArray<int> steps_{1}, is_solved_{1};
};

class PlannedSolver {
 public:
  explicit PlannedSolver(Runtime& runtime) : runtime_(runtime), step_(runtime.graph()) {
    const Program program = runtime.load(solver_kernels()[0]);
    const auto parts = [&] { return step_.scratch<double>(kSolverGrid.groups.x); };
    const auto q = step_.scratch<double>(kUnknowns), pq = parts(), rr = parts(), next_rr = parts();
    step_.task().launch(program.kernel("apply"), kSolverGrid, kSide, read(p_), read(r_),
                        write(q, discard), write(pq, discard), write(rr, discard));
    step_.task().launch(program.kernel("advance"), kSolverGrid, kSide, read(pq), read(rr), read(p_),
                        read(q), read_write(x_), read_write(r_), write(next_rr, discard));
    step_.task().launch(program.kernel("turn"), kSolverGrid, kSide, kTolerance, read(rr),
                        read(next_rr), read(r_), read_write(p_), read_write(steps_),
                        write(is_solved_, discard));
  }

  Plan compile(ReplayMethod method) const {
    return step_.compile({.replay = {method}}).repeat_until(is_solved_, kUnknowns);
  }

  /// Returns its seconds.
  double solve(const Plan& plan) const {
    runtime_.task().fill(x_, 0.0);
    runtime_.task().fill(r_, 1.0);
    runtime_.task().fill(p_, 1.0);
    runtime_.task().fill(steps_, 0);
    runtime_.wait_all();
    return seconds_of([&] { plan.run().wait(); });
  }

  int steps() const { return runtime_.download(steps_)[0]; }
  std::vector<double> solution() const { return runtime_.download(x_); }

 private:
  Runtime& runtime_;
  const Graph step_;
  const Buffer<double> x_ = runtime_.buffer<double>(kUnknowns);
  const Buffer<double> r_ = runtime_.buffer<double>(kUnknowns);
  const Buffer<double> p_ = runtime_.buffer<double>(kUnknowns);
  const Buffer<int> steps_ = runtime_.buffer<int>(1), is_solved_ = runtime_.buffer<int>(1);
};

}  // namespace

void measure_solver(Gpu& gpu) {
  const PlannedSolver planned(gpu.runtime);
  Plan automatic;
  const double compiling =
      seconds_of([&] { automatic = planned.compile(ReplayMethod::kAutomatic); });
  const Plan by_driver = planned.compile(ReplayMethod::kDriver);
  planned.solve(by_driver);
  const int steps = planned.steps();
  const std::vector<double> solution = planned.solution();
  std::printf("Tideline: %s, compiled in %.0f ms; %d steps\n",
              automatic.layout().pieces.front().method.c_str(), compiling * 1e3, steps);

  const PlainSolver plain;
  HandBuilt loop, step, unrolled;
  loop.begin_loop();
  plain.add_step(loop);
  loop.end_loop(plain.flag());
  plain.add_step(step);
  for (int i = 0; i < steps; ++i) plain.add_step(unrolled);

  const auto require_solution = [&](const std::vector<double>& x) {
    for (std::size_t i = 0; i < kUnknowns; ++i) {
      require(std::abs(x[i] - solution[i]) < 1e-6, "the solution");
    }
  };
  const auto by_hand = [&](HandBuilt& graph, bool host_decides) {
    return [&, host_decides] {
      plain.reset();
      const double seconds = seconds_of([&] {
        do {
          graph.launch(gpu.cuda.stream());
          gpu.cuda.synchronize();
        } while (host_decides && !plain.is_solved());
      });
      require_solution(plain.solution());
      return seconds;
    };
  };
  const auto by_plan = [&](const Plan& plan) {
    return [&] {
      const double seconds = planned.solve(plan);
      require_solution(planned.solution());
      return seconds;
    };
  };
  compare({.title = "conjugate gradients on 10,000 unknowns",
           .unit = "us a step",
           .scale = 1e6 / steps},
          {{"CUDA Graph with a WHILE node", by_hand(loop, false)},
           {"CUDA Graph, the host decides", by_hand(step, true)},
           {"CUDA Graph of all steps, foreseen", by_hand(unrolled, false)},
           {"Tideline", by_plan(automatic)},
           {"Tideline, kDriver", by_plan(by_driver)}});
}

}  // namespace tideline::benchmarks
