// Solves Poisson's equation on a square by conjugate gradients, on all devices that help. One step
// is recorded, and the plan repeats until a flag that it computes says stop.
//
// usage: conjugate_gradient [DEVICES]

#include <cmath>
#include <cstddef>
#include <cstdio>
#include <vector>

#include <tideline/tideline.h>

namespace tl = tideline;

namespace {

constexpr std::size_t kSide = 100;
constexpr std::size_t kUnknowns = kSide * kSide;

constexpr const char* kSource = R"(
  void add_to(global atomic_double* sum, double term) {
    term = work_group_reduce_add(term);
    if (get_local_linear_id() == 0) atomic_fetch_add_explicit(sum, term, memory_order_relaxed);
  }

  // `dots` gets p.q and r.r.
  kernel void apply(global const double* p, global const double* r, global double* q,
                    global atomic_double* dots) {
    const int x = get_global_id(0), y = get_global_id(1), side = get_global_size(0);
    const int i = y * side + x;
    q[i] = 4 * p[i] - (x > 0 ? p[i - 1] : 0) - (x + 1 < side ? p[i + 1] : 0) -
           (y > 0 ? p[i - side] : 0) - (y + 1 < side ? p[i + side] : 0);
    add_to(&dots[0], p[i] * q[i]);
    add_to(&dots[1], r[i] * r[i]);
  }

  kernel void advance(global const double* dots, global const double* p, global const double* q,
                      global double* x, global double* r, global atomic_double* residual) {
    const size_t i = get_global_linear_id();
    const double alpha = dots[1] / dots[0];
    x[i] += alpha * p[i];
    r[i] -= alpha * q[i];
    add_to(residual, r[i] * r[i]);
  }

  kernel void turn(global const double* dots, global const double* residual, global const double* r,
                   global double* p) {
    const size_t i = get_global_linear_id();
    p[i] = r[i] + *residual / dots[1] * p[i];
  }

  kernel void check(double tolerance, global const double* residual, global int* steps,
                    global int* is_solved) {
    *steps += 1;
    *is_solved = *residual < tolerance * tolerance;
  })";

/// How far `x` is from solving the equation, computed on the host.
double residual_of(const std::vector<double>& x) {
  const auto at = [&](std::size_t row, std::size_t column) {
    return row < kSide && column < kSide ? x[row * kSide + column] : 0;
  };
  double squares = 0;
  for (std::size_t i = 0; i < kSide; ++i) {
    for (std::size_t j = 0; j < kSide; ++j) {
      const double around = at(i - 1, j) + at(i + 1, j) + at(i, j - 1) + at(i, j + 1);
      squares += std::pow(1 - 4 * at(i, j) + around, 2);
    }
  }
  return std::sqrt(squares);
}

}  // namespace

int main(int argc, char** argv) {
  tl::Runtime rt({.devices = argc > 1 ? argv[1] : ""});
  const tl::Program program = rt.compile(kSource);
  const tl::Range square{kSide, kSide};

  const std::vector<double> load(kUnknowns, 1);
  const auto x = rt.buffer<double>(kUnknowns), r = rt.buffer(load), p = rt.buffer(load);
  const auto steps = rt.buffer<int>(1), is_solved = rt.buffer<int>(1);

  const tl::Graph step = rt.graph();
  const tl::Param<double> tolerance = step.param(1e-3);
  const auto q = step.scratch<double>(kUnknowns);
  const auto dots = step.scratch<double>(2), residual = step.scratch<double>(1);
  step.task("apply").split().launch(program.kernel("apply"), square, tl::read(p, tl::halo(1)),
                                    tl::read(r, tl::part), tl::write(q, tl::part),
                                    tl::reduce(dots));
  step.task("advance").split().launch(
      program.kernel("advance"), square, dots, tl::read(p, tl::part), tl::read(q, tl::part),
      tl::read_write(x, tl::part), tl::read_write(r, tl::part), tl::reduce(residual));
  step.task("turn").split().launch(program.kernel("turn"), square, dots, residual,
                                   tl::read(r, tl::part), tl::read_write(p, tl::part));
  step.task("check").launch(program.kernel("check"), tl::Range{1}, tolerance, residual, steps,
                            tl::write(is_solved));
  const tl::Plan solve = step.compile().repeat_until(is_solved, kUnknowns);

  // The second run goes on from where the first stopped.
  for (const double wanted : {1e-3, 1e-8}) {
    solve.run(tl::bind(tolerance, wanted));
    const bool is_within = residual_of(rt.download(x)) < 2 * wanted;
    std::printf("%s %g after %d steps\n", is_within ? "within" : "NOT within", wanted,
                rt.download(steps)[0]);
    if (!is_within) return 1;
  }
}
