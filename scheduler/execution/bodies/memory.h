#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "base/small_vector.h"
#include "scheduler/ops/body.h"
#include "scheduler/ops/pending_limit.h"

/// Bodies that only move or set bytes.
namespace tideline::scheduler {

/// Copies the op's first use to its second. The sizes must match, as must the shapes of two tiles.
class CopyBody final : public Body {
 public:
  /// If `staged`, the two uses may overlap, and the data passes through a third use.
  explicit CopyBody(bool staged) : staged_(staged) {}

  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  template <class Copy>
  void copy_with(const Binding* bindings, Copy copy) const;

  bool staged_;
};

/// Fills the op's use with a repeated pattern.
class FillBody final : public Body {
 public:
  explicit FillBody(std::span<const std::byte> pattern);

  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  SmallVector<std::byte, 16> pattern_;
};

/// Copies the caller's bytes to the op's use, on the host.
class UploadBody final : public Body {
 public:
  /// The caller's bytes, borrowed so that an upload that runs at once needs no extra copy.
  class Source {
   public:
    explicit Source(std::span<const std::byte> bytes) : bytes_(bytes) {}

    /// Stops borrowing. If the upload has not run yet, it gets a copy that is charged to `limit`.
    void give_back(PendingLimit& limit) noexcept;

   private:
    friend class UploadBody;
    std::mutex mutex_;
    std::span<const std::byte> bytes_;  // Empty after the upload, or if the copy ran out of memory.
    std::vector<std::byte> kept_;
    PendingLimit::Charge charge_;
  };

  explicit UploadBody(std::shared_ptr<Source> source) : source_(std::move(source)) {}

  void execute(Device* device, const Binding* bindings) override;

 private:
  std::shared_ptr<Source> source_;
};

/// Copies the op's use, on the host, to the memory of a caller who waits for the op.
class DownloadBody final : public Body {
 public:
  explicit DownloadBody(std::byte* to) : to_(to) {}

  void execute(Device* device, const Binding* bindings) override;

 private:
  std::byte* to_;
};

}  // namespace tideline::scheduler
