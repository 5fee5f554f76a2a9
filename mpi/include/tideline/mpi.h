#pragma once

// Communication between MPI ranks, as tasks. It is in a library of its own, tideline_mpi.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>

#include <mpi.h>

#include <tideline/export.h>
#include <tideline/runtime.h>
#include <tideline/trace.h>

namespace tideline::mpi {

using tideline::Reduction;

namespace detail {

/// The result of `Runtime::task` or `Graph::task`.
template <class T>
concept Builder = std::same_as<T, TaskBuilder> || std::same_as<T, NodeBuilder>;

template <class T>
concept Reducible = (std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8) ||
                    std::same_as<T, float> || std::same_as<T, double>;

/// The type by which elements of `T` are matched between ranks.
template <class T>
struct MatchedAs : std::type_identity<T> {};
template <class T>
  requires std::is_enum_v<T>
struct MatchedAs<T> : std::underlying_type<T> {};
template <class T, std::size_t N>
struct MatchedAs<std::array<T, N>> : MatchedAs<T> {};

enum class Kind : std::uint8_t { kSend, kReceive, kBroadcast, kAllReduce };
enum class Number : std::uint8_t { kUnsigned, kSigned, kFloat };

/// What a communicating task does with its buffer.
struct Action {
  Kind kind = Kind::kSend;
  Reduction reduction = Reduction::kSum;  ///< These three are for an all-reduce.
  Number number = Number::kUnsigned;
  std::uint8_t element_size = 1;
  int rank = 0;  ///< The peer, or the root.

  friend auto operator<=>(const Action&, const Action&) = default;
};

}  // namespace detail

struct CommunicatorOptions {
  /// The most bytes to give MPI in one call, from 8 to just under 2 GiB. All ranks use the smallest
  /// value that any of them gives.
  std::size_t chunk_bytes = std::size_t{1} << 30;
};

/// Makes tasks that communicate. Each member takes a builder, with the task's name and edges, and
/// returns a `Task` or a `Node` that is ordered by its data like any other:
///
///     comm.send(rt.task("halo"), plate.slice(0, width), comm.rank() - 1);
///
/// The n-th send to a rank matches that rank's n-th receive from this one, and the n-th collective
/// matches every rank's n-th, all counted at submission. If a task is skipped or cancelled, or if
/// the sizes or the element types differ, the matching tasks fail with the cause. A buffer of
/// `std::byte`, `char` or `unsigned char` matches any type. Thread-safe.
class TIDELINE_API Communicator {
 public:
  /// Collective. The communicator works on a duplicate of `communicator`. Throws unless MPI was
  /// initialised with `MPI_THREAD_MULTIPLE` and `runtime` has a `cpu` device, where the tasks get
  /// their data. The communicator makes tasks only for that runtime and its graphs, and only while
  /// the runtime lives.
  explicit Communicator(Runtime& runtime, MPI_Comm communicator = MPI_COMM_WORLD,
                        const CommunicatorOptions& options = {});
  /// Does not wait. Submitted tasks go on, and tasks of other ranks fail if no submitted task
  /// matches them. The destructor may run before or after the runtime's destructor, and before or
  /// after `MPI_Finalize`.
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  int rank() const;
  int size() const;

  /// Reads `data`. As with `MPI_Ssend`, the task does not end before the receive has started.
  template <class T>
  auto send(detail::Builder auto task, const Buffer<T>& data, int to) const {
    return submit(task, {.kind = Kind::kSend, .rank = to}, type_of<T>(), read(data));
  }

  /// Overwrites `data`, which must have the size and the element type of what was sent.
  template <class T>
  auto receive(detail::Builder auto task, const Buffer<T>& data, int from) const {
    return submit(task, {.kind = Kind::kReceive, .rank = from}, type_of<T>(), write(data, discard));
  }

  /// Reads `data` on `root`, and overwrites it on the other ranks.
  template <class T>
  auto broadcast(detail::Builder auto task, const Buffer<T>& data, int root) const {
    const detail::Action action{.kind = Kind::kBroadcast, .rank = root};
    return root == rank() ? submit(task, action, type_of<T>(), read(data))
                          : submit(task, action, type_of<T>(), write(data, discard));
  }

  /// Replaces each element of `data` with its reduction over all ranks. `T` is a float, a double,
  /// or an integer, whose sums and products wrap. A minimum or maximum is NaN if any rank has one.
  template <detail::Reducible T>
  auto all_reduce(detail::Builder auto task, const Buffer<T>& data, Reduction reduction) const {
    using enum detail::Number;
    constexpr auto kNumber = std::floating_point<T> ? kFloat
                             : std::is_signed_v<T>  ? kSigned
                                                    : kUnsigned;
    return submit(task, {Kind::kAllReduce, reduction, kNumber, sizeof(T)}, type_of<T>(),
                  read_write(data));
  }

 private:
  using Kind = detail::Kind;
  class State;

  template <class T>
  static const std::type_info& type_of() {
    return typeid(typename detail::MatchedAs<T>::type);
  }

  Task submit(TaskBuilder& task, const detail::Action& action, const std::type_info& type,
              Access data) const;
  Node submit(NodeBuilder& task, const detail::Action& action, const std::type_info& type,
              Access data) const;

  std::unique_ptr<const State> state_;
};

// The `Communicator` constructor and the next two functions are collective. Each throws, and names
// the rank, if a rank makes another of these three calls in its place, or has called `MPI_Finalize`
// since an earlier such call.

/// A list for `RuntimeOptions::devices`: `cpu`, followed by a device for this rank, as in
/// "cpu,cuda:2". The ranks of one machine take its devices in turn, and share them if there are
/// more ranks than devices. `kind` is "cuda", "ze", "sim" or "cpu". If it is empty, the first of
/// "cuda", "ze" and "cpu" that the machine has is used. Collective.
TIDELINE_API std::string local_devices(std::string_view kind = {},
                                       MPI_Comm communicator = MPI_COMM_WORLD);

/// Returns on rank 0 the traces of all ranks, merged on rank 0's clock, and on any other rank that
/// rank's own trace. A process with no name is called "rank N". Collective.
TIDELINE_API Trace merge_traces(Trace trace, MPI_Comm communicator = MPI_COMM_WORLD);

}  // namespace tideline::mpi
