// Heat spreads over a plate, of which each rank has a band of rows. A band's edges travel to its
// neighbours while its interior is computed. The same steps run as eager tasks and as a plan, and
// each result is compared with that of a plain loop.
//
// usage: mpirun -n RANKS heat [cpu|sim|cuda|ze [TRACE_FILE]]

#include <array>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <fstream>
#include <random>
#include <stdexcept>
#include <vector>

#include <tideline/mpi.h>
#include <tideline/tideline.h>

namespace tl = tideline;

namespace {

constexpr std::size_t kRows = 250;  // Between two rows that keep their temperature.
constexpr std::size_t kWidth = 1024;
constexpr std::size_t kSteps = 40;

// `from` has a row above those of `to`, and one below. The weights are powers of two, so a fused
// multiply-add changes no bit.
constexpr const char* kSource = R"(
  kernel void diffuse(global const float* from, global float* to) {
    const size_t x = get_global_id(0), width = get_global_size(0);
    const size_t at = (get_global_id(1) + 1) * width + x;
    to[at - width] = x == 0 || x + 1 == width ? from[at] : 0.5f * from[at] +
        0.125f * ((from[at - 1] + from[at + 1]) + (from[at - width] + from[at + width]));
  })";

std::vector<float> first_plate() {
  std::mt19937 random(1);
  std::vector<float> plate((kRows + 2) * kWidth);
  for (float& cell : plate) cell = 1 + static_cast<float>(random() % 1024) / 1024;
  return plate;
}

std::vector<float> plain_loop(std::vector<float> from) {
  std::vector<float> to = from;
  for (std::size_t step = 0; step < kSteps; ++step, from.swap(to)) {
    for (std::size_t at = kWidth; at < (kRows + 1) * kWidth; ++at) {
      if (at % kWidth == 0 || (at + 1) % kWidth == 0) continue;
      to[at] = 0.5f * from[at] +
               0.125f * ((from[at - 1] + from[at + 1]) + (from[at - kWidth] + from[at + kWidth]));
    }
  }
  return from;
}

tl::Buffer<float> rows(const tl::Buffer<float>& plate, std::size_t first, std::size_t count = 1) {
  return plate.slice(first * kWidth, count * kWidth);
}

/// This rank's rows, from 1 to `height_`, between two halos.
class Band {
 public:
  Band(tl::Runtime& rt, const tl::mpi::Communicator& comm)
      : rt_(rt),
        comm_(comm),
        height_(rows_above(comm.rank() + 1) - rows_above(comm.rank())),
        diffuse_(rt.compile(kSource).kernel("diffuse")) {
    if (kRows / comm.size() < 2) throw std::runtime_error("each rank needs two rows of the plate");
    for (tl::Buffer<float>& plate : plates_) plate = rt.buffer<float>((height_ + 2) * kWidth);
  }

  /// Takes its part of rank 0's plate.
  void scatter(const tl::Buffer<float>& whole) const {
    comm_.broadcast(rt_.task("plate"), whole, 0);
    for (const tl::Buffer<float>& plate : plates_)
      rt_.task("band").copy(rows(whole, rows_above(comm_.rank()), height_ + 2), plate);
  }

  /// To a `Runtime` or a `Graph`.
  void two_steps(auto& target) const {
    step(target, plates_[0], plates_[1]);
    step(target, plates_[1], plates_[0]);
  }

  /// Puts every band into rank 0's plate.
  void gather(const tl::Buffer<float>& whole) const {
    comm_.send(rt_.task("send band"), rows(plates_[0], 1, height_), 0);
    for (int rank = 0; comm_.rank() == 0 && rank < comm_.size(); ++rank) {
      const std::size_t above = rows_above(rank);
      comm_.receive(rt_.task("receive band"), rows(whole, above + 1, rows_above(rank + 1) - above),
                    rank);
    }
  }

 private:
  std::size_t rows_above(int rank) const { return kRows * rank / comm_.size(); }

  void step(auto& target, const tl::Buffer<float>& from, const tl::Buffer<float>& to) const {
    const auto exchange = [&](int neighbour, std::size_t edge, std::size_t halo) {
      if (neighbour < 0 || neighbour == comm_.size()) return;
      comm_.receive(target.task("receive halo"), rows(from, halo), neighbour);
      comm_.send(target.task("send edge"), rows(from, edge), neighbour);
    };
    const auto compute = [&](auto task, std::size_t first, std::size_t count) {
      task.on(*rt_.devices().back())
          .launch(diffuse_, {.groups = {kWidth / 128, count}, .group_size = {128}},
                  tl::read(rows(from, first - 1, count + 2)),
                  tl::write(rows(to, first, count), tl::discard));
    };
    exchange(comm_.rank() - 1, 1, 0);
    exchange(comm_.rank() + 1, height_, height_ + 1);
    // Only the edges read a halo. They go first when they can, as the neighbours wait for them.
    compute(target.task("interior"), 2, height_ - 2);
    compute(target.task("top edge").priority(1), 1, 1);
    compute(target.task("bottom edge").priority(1), height_, 1);
  }

  tl::Runtime& rt_;
  const tl::mpi::Communicator& comm_;
  const std::size_t height_;
  const tl::Kernel diffuse_;
  std::array<tl::Buffer<float>, 2> plates_;  // Each step reads one and writes the other.
};

void check(const std::vector<float>& result, const char* how, const tl::DeviceContext& device,
           int ranks) {
  if (result != plain_loop(first_plate())) throw std::runtime_error("the plate is wrong");
  std::uint32_t checksum = 0;
  for (const float cell : result) checksum = 31 * checksum + std::bit_cast<std::uint32_t>(cell);
  std::printf("%s, %d x %s: the same as one process gives, with checksum %08x\n", how, ranks,
              tl::to_string(device.spec().backend), checksum);
}

void simulate(const char* kind, const char* trace_file) {
  tl::Runtime rt({.devices = tl::mpi::local_devices(kind)});
  const tl::mpi::Communicator comm(rt);
  const Band band(rt, comm);
  const tl::Buffer<float> whole = rt.buffer<float>((kRows + 2) * kWidth);

  if (trace_file != nullptr) rt.start_trace();
  for (const bool is_recorded : {false, true}) {
    if (comm.rank() == 0) rt.upload(whole, first_plate());
    band.scatter(whole);
    if (is_recorded) {
      const tl::Graph graph = rt.graph();
      band.two_steps(graph);
      graph.compile().repeat(kSteps / 2).run();
    } else {
      for (std::size_t step = 0; step < kSteps; step += 2) band.two_steps(rt);
    }
    band.gather(whole);
    if (comm.rank() != 0) continue;
    check(rt.download(whole), is_recorded ? "recorded" : "eager", *rt.devices().back(),
          comm.size());
  }
  rt.wait_all();

  if (trace_file == nullptr) return;
  const tl::Trace trace = tl::mpi::merge_traces(rt.stop_trace());
  if (comm.rank() == 0 && !(std::ofstream(trace_file) << trace.json() << std::flush))
    throw std::runtime_error("cannot write the trace");
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  try {
    simulate(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : nullptr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
