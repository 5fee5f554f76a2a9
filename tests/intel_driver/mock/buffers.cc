#include "tests/intel_driver/mock/buffers.h"

#include <cerrno>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tideline::xe_mock {
namespace {

constexpr std::size_t kFileBytes = std::size_t{1} << 42;
constexpr std::size_t kLargestPage = 64 << 10;

int create_file(std::size_t bytes) {
  const int file = memfd_create("xe mock", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, static_cast<off_t>(bytes)) != 0)
    throw std::system_error(errno, std::generic_category(), "xe mock: cannot create a file");
  return file;
}

std::byte* map_file(int file) {
  void* mapping =
      mmap(nullptr, kFileBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0);
  if (mapping == MAP_FAILED)
    throw std::system_error(errno, std::generic_category(), "xe mock: cannot map its file");
  return static_cast<std::byte*>(mapping);
}

ino_t inode_of(int file) {
  struct stat status = {};
  fstat(file, &status);
  return status.st_ino;
}

}  // namespace

// The driver takes an offset of 0 for none.
Buffers::Buffers()
    : file_(create_file(kFileBytes)), mapping_(map_file(file_)), next_offset_(kLargestPage) {}

int Buffers::duplicate_file() const { return fcntl(file_, F_DUPFD_CLOEXEC, 0); }

std::uint32_t Buffers::create(std::size_t bytes) {
  const std::uint64_t offset = next_offset_;
  next_offset_ += (bytes + kLargestPage - 1) / kLargestPage * kLargestPage;
  return add({new Range{offset, bytes}, [this](const Range* range) {
                fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                          static_cast<off_t>(range->offset), static_cast<off_t>(range->bytes));
                delete range;
              }});
}

std::uint32_t Buffers::add(std::shared_ptr<const Range> range) {
  by_handle_[next_handle_] = std::move(range);
  return next_handle_++;
}

int Buffers::export_buffer(std::uint32_t handle) {
  std::erase_if(exported_, [](const auto& entry) { return entry.second.expired(); });
  const std::shared_ptr<const Range>& range = by_handle_.at(handle);
  const int descriptor = create_file(range->bytes);  // The importer asks it for its size.
  exported_[inode_of(descriptor)] = range;
  return descriptor;
}

std::uint32_t Buffers::import_buffer(int descriptor) {
  return add(std::shared_ptr(exported_.at(inode_of(descriptor))));
}

}  // namespace tideline::xe_mock
