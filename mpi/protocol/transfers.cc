#include "mpi/protocol/transfers.h"

#include <algorithm>
#include <span>
#include <utility>

namespace tideline::mpi::detail {

void Transfers::start(std::byte* data, std::size_t bytes, std::size_t element_size,
                      const Post& post, std::function<void()> done) {
  if (bytes == 0) return done();
  const auto transfer = std::make_shared<Transfer>(std::move(done));
  const std::size_t chunk = chunk_bytes_ - chunk_bytes_ % element_size;
  for (std::size_t offset = 0; offset < bytes; offset += chunk) {
    const auto count = static_cast<int>(std::min(chunk, bytes - offset) / element_size);
    post(data + offset, count, &requests_.emplace_back());
    transfers_.push_back(transfer);
    ++transfer->chunks_left;
  }
}

bool Transfers::poll() {
  if (empty()) return false;
  int count = 0;
  ended_.resize(requests_.size());
  MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count, ended_.data(),
               MPI_STATUSES_IGNORE);
  if (count == 0) return false;
  for (const int index : std::span(ended_).first(count)) {
    const std::shared_ptr<Transfer> transfer = std::move(transfers_[index]);
    if (--transfer->chunks_left == 0) transfer->done();
  }
  std::erase(requests_, MPI_REQUEST_NULL);
  std::erase(transfers_, nullptr);
  return true;
}

}  // namespace tideline::mpi::detail
