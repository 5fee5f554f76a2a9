#pragma once

namespace tideline::test {

/// Such a build computes some fifty times slower, so a long loop on one thread should take fewer
/// rounds in it.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

}  // namespace tideline::test
