// Solves Poisson's equation on a square by conjugate gradients. One step is recorded, and the plan
// repeats until a flag that it computes says stop. On CUDA, the whole loop runs inside one kernel.
//
// usage: conjugate_gradient [DEVICES]

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <vector>

#include <tideline/tideline.h>

namespace tl = tideline;

namespace {

constexpr std::uint32_t kSide = 100;
constexpr std::size_t kUnknowns = kSide * kSide;
constexpr std::size_t kGroupSize = 256;
constexpr std::size_t kGroups = (kUnknowns + kGroupSize - 1) / kGroupSize;
static_assert(kGroups <= kGroupSize);

// A dot product is left as one part for each group, and whoever needs it adds those up.
constexpr const char* kSource = R"(
  void store_part(double term, local double* terms, global double* parts) {
    const size_t lane = get_local_id(0);
    terms[lane] = term;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < 16) {
      for (size_t i = lane + 16; i < get_local_size(0); i += 16) term += terms[i];
      terms[lane] = term;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane != 0) return;
    for (size_t i = 1; i < 16; ++i) term += terms[i];
    parts[get_group_id(0)] = term;
  }

  // Each work-item fetches one part, so that all come from memory at once.
  void fetch(global const double* parts, local double* copy) {
    if (get_local_id(0) < get_num_groups(0)) copy[get_local_id(0)] = parts[get_local_id(0)];
  }

  double total(local const double* parts) {
    double sum = 0;
    for (size_t i = 0; i < get_num_groups(0); ++i) sum += parts[i];
    return sum;
  }

  kernel void apply(uint side, global const double* p, global const double* r, global double* q,
                    global double* pq, global double* rr) {
    local double pq_terms[256], rr_terms[256];
    const uint i = get_global_id(0), n = side * side;
    if (i < n) {
      q[i] = 4 * p[i] - (i % side > 0 ? p[i - 1] : 0) - (i % side + 1 < side ? p[i + 1] : 0) -
             (i >= side ? p[i - side] : 0) - (i + side < n ? p[i + side] : 0);
    }
    store_part(i < n ? p[i] * q[i] : 0, pq_terms, pq);
    store_part(i < n ? r[i] * r[i] : 0, rr_terms, rr);
  }

  kernel void advance(uint side, global const double* pq, global const double* rr,
                      global const double* p, global const double* q, global double* x,
                      global double* r, global double* next_rr) {
    local double terms[256], pq_parts[256], rr_parts[256];
    const uint i = get_global_id(0), n = side * side;
    fetch(pq, pq_parts);
    fetch(rr, rr_parts);
    barrier(CLK_LOCAL_MEM_FENCE);
    const double alpha = total(rr_parts) / total(pq_parts);
    if (i < n) {
      x[i] += alpha * p[i];
      r[i] -= alpha * q[i];
    }
    store_part(i < n ? r[i] * r[i] : 0, terms, next_rr);
  }

  kernel void turn(uint side, double tolerance, global const double* rr,
                   global const double* next_rr, global const double* r, global double* p,
                   global int* steps, global int* is_solved) {
    local double rr_parts[256], next_parts[256];
    const uint i = get_global_id(0);
    fetch(rr, rr_parts);
    fetch(next_rr, next_parts);
    barrier(CLK_LOCAL_MEM_FENCE);
    const double residual = total(next_parts);
    if (i < side * side) p[i] = r[i] + residual / total(rr_parts) * p[i];
    if (i != 0) return;
    *steps += 1;
    *is_solved = residual < tolerance * tolerance;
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
  tl::DeviceContext& device = *rt.devices().back();
  const tl::Program program = rt.compile(kSource);
  const tl::Grid grid{.groups = {kGroups}, .group_size = {kGroupSize}};

  const std::vector<double> load(kUnknowns, 1);
  const auto x = rt.buffer<double>(kUnknowns), r = rt.buffer(load), p = rt.buffer(load);
  const auto steps = rt.buffer<int>(1), is_solved = rt.buffer<int>(1);

  const tl::Graph step = rt.graph();
  const tl::Param<double> tolerance = step.param(1e-3);
  const auto q = step.scratch<double>(kUnknowns);
  const auto pq = step.scratch<double>(kGroups), rr = step.scratch<double>(kGroups);
  const auto next_rr = step.scratch<double>(kGroups);
  step.task("apply").on(device).launch(program.kernel("apply"), grid, kSide, tl::read(p),
                                       tl::read(r), tl::write(q, tl::discard),
                                       tl::write(pq, tl::discard), tl::write(rr, tl::discard));
  step.task("advance").on(device).launch(program.kernel("advance"), grid, kSide, tl::read(pq),
                                         tl::read(rr), tl::read(p), tl::read(q), tl::read_write(x),
                                         tl::read_write(r), tl::write(next_rr, tl::discard));
  step.task("turn").on(device).launch(program.kernel("turn"), grid, kSide, tolerance, tl::read(rr),
                                      tl::read(next_rr), tl::read(r), tl::read_write(p),
                                      tl::read_write(steps), tl::write(is_solved, tl::discard));
  const tl::Plan solve = step.compile().repeat_until(is_solved, kUnknowns);

  // The second run goes on from where the first stopped.
  for (const double wanted : {1e-3, 1e-8}) {
    solve.run(tl::bind(tolerance, wanted));
    const double residual = residual_of(rt.download(x));
    std::printf("%s %g after %d steps on %s\n", residual < 2 * wanted ? "within" : "NOT within",
                wanted, rt.download(steps)[0], device.name().c_str());
    if (!(residual < 2 * wanted)) return 1;
  }
}
