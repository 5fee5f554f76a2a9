#include "devices/core/peers.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>

#include "base/errors.h"
#include "base/logging.h"

namespace tideline {
namespace {

using Sample = std::vector<std::uint32_t>;
constexpr std::size_t kWords = 1024;
constexpr std::size_t kBytes = kWords * sizeof(std::uint32_t);

/// Allocates straight from the driver, so that the device's statistics do not change.
std::shared_ptr<std::byte> take_memory(const DeviceCore& device, std::size_t bytes,
                                       MemoryKind kind) {
  return {static_cast<std::byte*>(device.backend().allocate(bytes, 256, kind)),
          [&device, kind](std::byte* block) { device.backend().deallocate(block, kind); }};
}

/// Calls `commands`, which write into `queue`, and waits for their work.
template <class Commands>
void run(backend::Queue& queue, Commands commands) {
  std::unique_ptr<backend::Event> event;
  try {
    commands();
    event = queue.record();
    if (!spin_until([&] { return event->query(); })) event->wait();
  } catch (...) {
    queue.quiesce();
    throw;
  }
}

/// A test pattern in a device's memory, and room for the patterns of its peers.
class Probe {
 public:
  Probe(const DeviceCore& device, std::size_t index, std::size_t peers)
      : sample_(kWords),
        queue_(device.backend().create_queue({.kind = QueueKind::kCopy})),
        memory_(take_memory(device, (peers + 1) * kBytes, MemoryKind::kDevice)) {
    std::iota(sample_.begin(), sample_.end(), 0x9E3779B9U * static_cast<std::uint32_t>(index + 1));
    run(*queue_, [&] { copy(sample_.data(), memory_.get(), kBytes); });
  }

  /// Whether the pattern of each of `peers` arrives intact.
  std::vector<bool> fetch(const std::vector<const Probe*>& peers) {
    Sample arrived(peers.size() * kWords);
    std::byte* const room = memory_.get() + kBytes;
    run(*queue_, [&] {
      for (std::size_t i = 0; i < peers.size(); ++i)
        copy(peers[i]->memory_.get(), room + i * kBytes, kBytes);
      copy(room, arrived.data(), peers.size() * kBytes);
    });
    std::vector<bool> intact(peers.size());
    for (std::size_t i = 0; i < peers.size(); ++i) {
      intact[i] =
          std::ranges::equal(peers[i]->sample_, std::span(arrived).subspan(i * kWords, kWords));
    }
    return intact;
  }

 private:
  void copy(const void* from, void* to, std::size_t bytes) {
    queue_->copy({from, bytes, to, bytes, bytes, 1});
  }

  Sample sample_;
  const std::unique_ptr<backend::Queue> queue_;
  const std::shared_ptr<std::byte> memory_;
};

}  // namespace

std::vector<std::vector<bool>> probe_peers(std::span<const DeviceCore* const> devices) {
  std::vector<std::vector<bool>> readable(devices.size(), std::vector<bool>(devices.size()));
  std::vector<std::unique_ptr<Probe>> probes(devices.size());
  const auto probe = [&](std::size_t index) {
    if (!probes[index])
      probes[index] = std::make_unique<Probe>(*devices[index], index, devices.size());
    return probes[index].get();
  };
  for (std::size_t reader = 0; reader < devices.size(); ++reader) {
    const DeviceCore& device = *devices[reader];
    try {
      std::vector<std::size_t> claimed;
      std::vector<const Probe*> peers;
      for (std::size_t other = 0; other < devices.size(); ++other) {
        if (other == reader || !devices[other]->has_own_memory()) {
          readable[reader][other] = true;
        } else if (device.claims_access_to(*devices[other])) {
          claimed.push_back(other);
          peers.push_back(probe(other));
        }
      }
      if (peers.empty()) continue;
      const std::vector<bool> intact = probe(reader)->fetch(peers);
      for (std::size_t i = 0; i < claimed.size(); ++i) {
        readable[reader][claimed[i]] = intact[i];
        if (intact[i]) continue;
        log(LogLevel::kWarning,
            "{} claims peer access to {}, but a test copy arrived damaged; data between them is "
            "staged through the host",
            device.name(), devices[claimed[i]]->name());
      }
    } catch (const Error& error) {
      log(LogLevel::kWarning,
          "data from the peers of {} is staged through the host, as a test copy failed: {}",
          device.name(), error.what());
    }
  }
  return readable;
}

}  // namespace tideline
