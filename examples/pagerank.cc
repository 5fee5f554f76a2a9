// Ranks the pages of a random web, on all devices that help. The links lie in compressed sparse
// rows, so `part_by` tells which of them a chunk of pages needs.
//
// usage: pagerank [DEVICES]

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include <tideline/tideline.h>

namespace tl = tideline;

namespace {

constexpr std::size_t kPages = 50'000;
constexpr float kDamping = 0.85F;
constexpr float kTolerance = 1e-5F;
constexpr int kMostRounds = 100;

constexpr const char* kSource = R"(
  void add_to(global atomic_float* sum, float term) {
    term = work_group_reduce_add(term);
    if (get_local_id(0) == 0) atomic_fetch_add_explicit(sum, term, memory_order_relaxed);
  }

  // A page that links to none gives its rank to all pages, by way of `stranded`.
  kernel void offer(global const float* ranks, global const uint* degrees, global float* offers,
                    global atomic_float* stranded) {
    const size_t page = get_global_id(0);
    offers[page] = ranks[page] / max(degrees[page], 1u);
    add_to(stranded, degrees[page] == 0 ? ranks[page] : 0);
  }

  kernel void collect(float damping, global const uint* starts, global const uint* sources,
                      global const float* offers, global const float* stranded, global float* ranks,
                      global atomic_float* change) {
    const size_t page = get_global_id(0), pages = get_global_size(0);
    float sum = *stranded / pages;
    for (uint link = starts[page]; link < starts[page + 1]; ++link) sum += offers[sources[link]];
    const float rank = (1 - damping) / pages + damping * sum;
    add_to(change, fabs(rank - ranks[page]));
    ranks[page] = rank;
  }

  kernel void check(float tolerance, global const float* change, global int* is_settled) {
    *is_settled = *change < tolerance;
  })";

/// The links to page p come from `sources[starts[p]]` up to `sources[starts[p + 1]]`.
struct Web {
  std::vector<std::uint32_t> starts = {0};
  std::vector<std::uint32_t> sources;
  std::vector<std::uint32_t> degrees = std::vector<std::uint32_t>(kPages);  ///< Of outgoing links.
};

Web make_web() {
  std::mt19937 random(1);
  std::geometric_distribution<int> incoming(0.2);
  Web web;
  for (std::size_t page = 0; page < kPages; ++page) {
    for (int links = incoming(random); links > 0; --links)
      ++web.degrees[web.sources.emplace_back(random() % kPages)];
    web.starts.push_back(static_cast<std::uint32_t>(web.sources.size()));
  }
  return web;
}

std::vector<double> rank_on_host(const Web& web) {
  std::vector<double> ranks(kPages, 1.0 / kPages);
  for (int round = 0; round < kMostRounds; ++round) {
    const std::vector<double> before = ranks;
    double stranded = 0;
    for (std::size_t page = 0; page < kPages; ++page)
      stranded += web.degrees[page] == 0 ? before[page] : 0;
    for (std::size_t page = 0; page < kPages; ++page) {
      double sum = stranded / kPages;
      for (std::uint32_t link = web.starts[page]; link < web.starts[page + 1]; ++link)
        sum += before[web.sources[link]] / web.degrees[web.sources[link]];
      ranks[page] = (1.0 - kDamping) / kPages + kDamping * sum;
    }
  }
  return ranks;
}

}  // namespace

int main(int argc, char** argv) {
  tl::Runtime rt({.devices = argc > 1 ? argv[1] : ""});
  const tl::Program program = rt.compile(kSource);
  const Web web = make_web();
  const auto starts = rt.buffer(web.starts), sources = rt.buffer(web.sources);
  const auto degrees = rt.buffer(web.degrees);
  const auto ranks = rt.buffer(std::vector(kPages, 1.0F / kPages));
  const auto is_settled = rt.buffer<int>(1);

  const auto own_starts = tl::part_by(
      [](std::size_t begin, std::size_t end) { return std::pair(begin, end - begin + 1); });
  const auto own_links = tl::part_by([&](std::size_t begin, std::size_t end) {
    return std::pair(web.starts[begin], web.starts[end] - web.starts[begin]);
  });

  const tl::Graph round = rt.graph();
  const auto offers = round.scratch<float>(kPages);
  const auto stranded = round.scratch<float>(1), change = round.scratch<float>(1);
  round.task("offer").split().launch(program.kernel("offer"), tl::Range{kPages},
                                     tl::read(ranks, tl::part), tl::read(degrees, tl::part),
                                     tl::write(offers, tl::part), tl::reduce(stranded));
  round.task("collect").split().launch(program.kernel("collect"), tl::Range{kPages}, kDamping,
                                       tl::read(starts, own_starts), tl::read(sources, own_links),
                                       offers, stranded, tl::read_write(ranks, tl::part),
                                       tl::reduce(change));
  round.task("check").launch(program.kernel("check"), tl::Range{1}, kTolerance, change,
                             tl::write(is_settled));
  round.compile().repeat_until(is_settled, kMostRounds).run();

  const std::vector<float> result = rt.download(ranks);
  // The rounds that were left out would have changed the ranks by d / (1 - d) tolerances in all.
  const double error = std::transform_reduce(
      result.begin(), result.end(), rank_on_host(web).begin(), 0.0, std::plus(),
      [](double found, double wanted) { return std::abs(found - wanted); });
  const bool agrees = error < 10 * kTolerance;
  std::printf("page %td ranks first, and the host %s\n",
              std::ranges::max_element(result) - result.begin(), agrees ? "agrees" : "DISAGREES");
  return agrees ? 0 : 1;
}
