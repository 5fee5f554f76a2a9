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

/// Copies the first use to the second. If the two overlap, there is a third to stop in.
class CopyBody final : public Body {
 public:
  /// They are of one size. Unless one is a single row, they are of one shape too.
  explicit CopyBody(bool staged) : staged_(staged) {}

  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  template <class Copy>
  void copy_with(const Binding* bindings, Copy copy) const;

  bool staged_;
};

class FillBody final : public Body {
 public:
  explicit FillBody(std::span<const std::byte> pattern);

  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  SmallVector<std::byte, 16> pattern_;
};

/// Copies the caller's bytes to its use, on the host.
class UploadBody final : public Body {
 public:
  /// Bytes that are borrowed, so that an upload that can run at once copies them only once.
  class Source {
   public:
    explicit Source(std::span<const std::byte> bytes) : bytes_(bytes) {}

    /// Ends the loan. If the upload has yet to run, it gets a copy of its own, which counts
    /// towards `limit`.
    void give_back(PendingLimit& limit) noexcept;

   private:
    friend class UploadBody;
    std::mutex mutex_;
    std::span<const std::byte> bytes_;  // Empty once they were used, or could not be kept.
    std::vector<std::byte> kept_;
    PendingLimit::Charge charge_;
  };

  explicit UploadBody(std::shared_ptr<Source> source) : source_(std::move(source)) {}

  void execute(Device* device, const Binding* bindings) override;

 private:
  std::shared_ptr<Source> source_;
};

/// Copies its use, on the host, to memory of a caller who waits for that.
class DownloadBody final : public Body {
 public:
  explicit DownloadBody(std::byte* to) : to_(to) {}

  void execute(Device* device, const Binding* bindings) override;

 private:
  std::byte* to_;
};

}  // namespace tideline::scheduler
