#pragma once

namespace tideline {

/// Whether the kernel offers `heavy_fence`.
bool has_heavy_fence() noexcept;

/// Makes every other thread of the process pass a full memory fence, which takes microseconds or
/// more. So a thread on a hot path needs only `std::atomic_signal_fence` to pair with this one.
/// Returns false if the kernel refuses.
[[nodiscard]] bool heavy_fence() noexcept;

}  // namespace tideline
