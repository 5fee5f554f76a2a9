#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include <mpi.h>

namespace tideline::mpi::detail {

/// The data that is on its way through MPI, in chunks whose counts fit an `int`. Every rank that a
/// transfer needs has agreed to it, so the transfer ends as long as `poll` is called. Not
/// thread-safe.
class Transfers {
 public:
  using Post = std::function<void(std::byte* chunk, int count, MPI_Request* request)>;

  explicit Transfers(std::size_t chunk_bytes) : chunk_bytes_(chunk_bytes) {}

  bool empty() const { return requests_.empty(); }
  /// Whether a transfer that can wait should start now. Each MPI call slows down as requests pile
  /// up.
  bool has_room() const { return requests_.size() < 64; }

  /// Calls `post` for each chunk of whole elements, in order, and `done` once all have ended.
  void start(std::byte* data, std::size_t bytes, std::size_t element_size, const Post& post,
             std::function<void()> done);

  /// Returns whether any chunk has ended.
  bool poll();

 private:
  struct Transfer {
    std::function<void()> done;
    std::size_t chunks_left = 0;
  };

  const std::size_t chunk_bytes_;
  std::vector<MPI_Request> requests_;
  std::vector<std::shared_ptr<Transfer>> transfers_;  // By request.
  std::vector<int> ended_;
};

}  // namespace tideline::mpi::detail
