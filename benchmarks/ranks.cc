// Two ranks, each on one CPU, against the same programs in plain MPI.
//
// usage: mpirun -n 2 ranks heat|metg|costs

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <tideline/mpi.h>
#include <tideline/tideline.h>

#include "benchmarks/measure.h"

namespace tideline::benchmarks {
namespace {

constexpr std::size_t kWidth = 512;
constexpr std::size_t kRecordedSteps = 10;

/// `from` has a row above those of `to`, and one below. All contenders call this one copy.
[[gnu::noinline]] void diffuse(std::span<const float> from, std::span<float> to) {
  for (std::size_t row = 0; row < to.size(); row += kWidth) {
    const float* __restrict in = from.data() + row + kWidth;
    float* __restrict out = to.data() + row;
    out[0] = in[0];
    out[kWidth - 1] = in[kWidth - 1];
    for (std::size_t x = 1; x + 1 < kWidth; ++x) {
      out[x] =
          0.5F * in[x] + 0.125F * ((in[x - 1] + in[x + 1]) + (*(in + x - kWidth) + in[x + kWidth]));
    }
  }
}

/// From a common start until the slower rank has ended.
template <class Action>
double seconds_of_both(Action action) {
  MPI_Barrier(MPI_COMM_WORLD);
  double seconds = seconds_of(action);
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

struct Pair {
  Runtime rt{{.devices = "cpu", .threads = 1}};
  mpi::Communicator comm{rt};
  int peer = 1 - comm.rank();
};

/// A band of a plate that is closed to a ring, so that each rank has two halos as in a longer row.
/// Every contender works on the same memory.
class Heat {
 public:
  Heat(Pair& pair, std::size_t height, std::size_t steps)
      : pair_(pair), height_(height), steps_(steps) {
    for (std::vector<float>& plate : plates_) plate.resize((height + 2) * kWidth);
  }

  double kernel_alone() {
    return timed([&] {
      for (std::size_t step = 0; step < steps_; ++step) compute(step, 1, height_);
    });
  }

  double by_hand() {
    return checked(timed([&] {
      for (std::size_t step = 0; step < steps_; ++step) {
        const auto row = [&](std::size_t index) { return &plates_[step % 2][index * kWidth]; };
        std::array<MPI_Request, 4> requests{};
        MPI_Irecv(row(0), kWidth, MPI_FLOAT, pair_.peer, 0, MPI_COMM_WORLD, requests.data());
        MPI_Irecv(row(height_ + 1), kWidth, MPI_FLOAT, pair_.peer, 1, MPI_COMM_WORLD, &requests[1]);
        MPI_Isend(row(height_), kWidth, MPI_FLOAT, pair_.peer, 0, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(row(1), kWidth, MPI_FLOAT, pair_.peer, 1, MPI_COMM_WORLD, &requests[3]);
        compute(step, 2, height_ - 2);
        MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
        compute(step, 1, 1);
        compute(step, height_, 1);
      }
    }));
  }

  double eager() {
    const Plates plates = wrap();
    return checked(timed([&] {
      for (std::size_t step = 0; step < steps_; ++step) submit(pair_.rt, plates, step);
      pair_.rt.wait_all();
    }));
  }

  double recorded() {
    const Plates plates = wrap();
    const Graph graph = pair_.rt.graph();
    for (std::size_t step = 0; step < kRecordedSteps; ++step) submit(graph, plates, step);
    const Plan plan = graph.compile().repeat(steps_ / kRecordedSteps);
    return checked(timed([&] {
      plan.run();
      pair_.rt.wait_all();
    }));
  }

 private:
  using Plates = std::array<Buffer<float>, 2>;

  Plates wrap() { return {pair_.rt.wrap(plates_[0]), pair_.rt.wrap(plates_[1])}; }

  void compute(std::size_t step, std::size_t first, std::size_t count) {
    diffuse(std::span(plates_[step % 2]).subspan((first - 1) * kWidth, (count + 2) * kWidth),
            std::span(plates_[1 - step % 2]).subspan(first * kWidth, count * kWidth));
  }

  void submit(auto& target, const Plates& plates, std::size_t step) const {
    const auto rows = [&](std::size_t plate, std::size_t first, std::size_t count) {
      return plates[plate % 2].slice(first * kWidth, count * kWidth);
    };
    const auto band = [&](int priority, std::size_t first, std::size_t count) {
      target.task().priority(priority).call(diffuse, read(rows(step, first - 1, count + 2)),
                                            write(rows(step + 1, first, count), discard));
    };
    pair_.comm.receive(target.task(), rows(step, 0, 1), pair_.peer);
    pair_.comm.receive(target.task(), rows(step, height_ + 1, 1), pair_.peer);
    pair_.comm.send(target.task(), rows(step, height_, 1), pair_.peer);
    pair_.comm.send(target.task(), rows(step, 1, 1), pair_.peer);
    band(0, 2, height_ - 2);
    band(1, 1, 1);
    band(1, height_, 1);
  }

  template <class Action>
  double timed(Action action) {
    for (std::size_t at = 0; at < plates_[0].size(); ++at)
      plates_[0][at] = static_cast<float>(1 + pair_.peer + at % 7);
    return seconds_of_both(action);
  }

  double checked(double seconds) {
    const auto band = std::span(plates_[0]).subspan(kWidth, height_ * kWidth);
    if (expected_.empty()) expected_.assign(band.begin(), band.end());
    require(std::ranges::equal(band, expected_), "the plates differ");
    return seconds;
  }

  Pair& pair_;
  const std::size_t height_;
  const std::size_t steps_;  // A multiple of `kRecordedSteps`.
  std::array<std::vector<float>, 2> plates_;
  std::vector<float> expected_;
};

/// The seconds of a step: by hand, eager, recorded, and of the kernel alone.
std::vector<double> compare_heat(Pair& pair, std::size_t height, std::size_t steps,
                                 std::size_t rounds) {
  Heat heat(pair, height, steps);
  const auto count = static_cast<double>(steps);
  std::vector<double> seconds =
      compare({"heat on " + std::to_string(height) + " rows", "us a step", 1e6 / count, rounds},
              {{"MPI by hand", [&] { return heat.by_hand(); }},
               {"Tideline, eager", [&] { return heat.eager(); }},
               {"Tideline, recorded", [&] { return heat.recorded(); }},
               {"the kernel alone", [&] { return heat.kernel_alone(); }}});
  for (double& time : seconds) time /= count;
  return seconds;
}

void heat_at_a_millisecond(Pair& pair) {
  std::size_t height = 4096;
  for (int attempt = 0; attempt < 3; ++attempt) {
    Heat heat(pair, height, 10);
    std::array<double, 15> steps{};
    for (double& step : steps) step = heat.kernel_alone() / 10;
    std::ranges::sort(steps);
    const double step = steps[steps.size() / 2];
    height = static_cast<std::size_t>(static_cast<double>(height) * 1e-3 / step);
  }
  compare_heat(pair, height, 20, 121);
}

/// METG(50%) is the shortest step, in wall time, of which the kernel is still half.
void metg(Pair& pair) {
  std::vector<std::vector<double>> table;
  for (std::size_t height = 1024; height >= 4; height /= 2)
    table.push_back(compare_heat(pair, height, 100, 21));
  const char* const names[] = {"MPI by hand", "Tideline, eager", "Tideline, recorded"};
  for (std::size_t contender = 0; contender < std::size(names); ++contender) {
    const auto share = [&](const std::vector<double>& row) { return row.back() / row[contender]; };
    const auto below = std::ranges::find_if(table, [&](auto& row) { return share(row) < 0.5; });
    if (below == table.begin() || below == table.end()) {
      std::printf("METG(50%%) of %s is outside of these sizes\n", names[contender]);
      continue;
    }
    const std::vector<double>& above = *(below - 1);
    const double part = (0.5 - share(*below)) / (share(above) - share(*below));
    std::printf("METG(50%%) of %s: %.3g us a step\n", names[contender],
                1e6 * std::lerp((*below)[contender], above[contender], part));
  }
}

void ping_pong(Pair& pair, int bytes, int trips) {
  std::vector<char> data(bytes);
  const Buffer<char> buffer = pair.rt.wrap(data);
  const auto bounce = [&](auto send, auto receive, auto finish) {
    std::ranges::fill(data, pair.peer);
    const double seconds = seconds_of_both([&] {
      for (int hop = 0; hop < 2 * trips; ++hop) hop % 2 == pair.peer ? receive() : send();
      finish();
    });
    require(std::ranges::count(data, 1) == bytes, "the message");
    return seconds;
  };
  const auto by_hand = [&] {
    return bounce([&] { MPI_Send(data.data(), bytes, MPI_CHAR, pair.peer, 0, MPI_COMM_WORLD); },
                  [&] {
                    MPI_Recv(data.data(), bytes, MPI_CHAR, pair.peer, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
                  },
                  [] {});
  };
  const auto as_tasks = [&] {
    return bounce([&] { pair.comm.send(pair.rt.task(), buffer, pair.peer); },
                  [&] { pair.comm.receive(pair.rt.task(), buffer, pair.peer); },
                  [&] { pair.rt.wait_all(); });
  };
  compare({"a message of " + std::to_string(bytes) + " bytes", "us one way", 0.5e6 / trips},
          {{"MPI by hand", by_hand}, {"Tideline", as_tasks}});
}

void all_reduce(Pair& pair) {
  constexpr int kCount = 500;
  std::array<double, 1> value{};
  const Buffer<double> buffer = pair.rt.wrap(value);
  const auto sum = [&](auto reduce, auto finish) {
    value[0] = 1;
    const double seconds = seconds_of_both([&] {
      for (int i = 0; i < kCount; ++i) reduce();
      finish();
    });
    require(value[0] == std::exp2(kCount), "the sum");
    return seconds;
  };
  const auto by_hand = [&] {
    return sum(
        [&] { MPI_Allreduce(MPI_IN_PLACE, value.data(), 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); },
        [] {});
  };
  const auto as_tasks = [&] {
    return sum([&] { pair.comm.all_reduce(pair.rt.task(), buffer, mpi::Reduction::kSum); },
               [&] { pair.rt.wait_all(); });
  };
  compare({"an all-reduce of one double", "us", 1e6 / kCount},
          {{"MPI by hand", by_hand}, {"Tideline", as_tasks}});
}

void idle_cpu(Pair& pair) {
  const auto percent_of_a_second = [] {
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(std::chrono::seconds(1));
    return 100.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  std::printf("CPU with nothing pending: %.2f%%\n", percent_of_a_second());
  pair.comm.receive(pair.rt.task(), pair.rt.buffer<int>(1), pair.peer);
  std::printf("CPU while a receive waits: %.2f%%\n", percent_of_a_second());
  pair.comm.send(pair.rt.task(), pair.rt.buffer<int>(1), pair.peer);
  pair.rt.wait_all();
}

void run(const std::string& part) {
  Pair pair;
  if (pair.comm.size() != 2) throw std::runtime_error("it needs two ranks");
  if (pair.comm.rank() != 0 && std::freopen("/dev/null", "w", stdout) == nullptr)
    throw std::runtime_error("cannot silence the second rank");
  if (part == "heat") return heat_at_a_millisecond(pair);
  if (part == "metg") return metg(pair);
  if (part != "costs") throw std::runtime_error("usage: mpirun -n 2 ranks heat|metg|costs");
  ping_pong(pair, 8, 500);
  ping_pong(pair, 64 << 10, 200);
  ping_pong(pair, 16 << 20, 4);
  all_reduce(pair);
  idle_cpu(pair);
}

}  // namespace
}  // namespace tideline::benchmarks

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  if (tideline::benchmarks::run_main([&] { tideline::benchmarks::run(argc > 1 ? argv[1] : ""); }) !=
      0)
    MPI_Abort(MPI_COMM_WORLD, 1);
  MPI_Finalize();
}
