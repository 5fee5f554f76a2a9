#pragma once

#include <functional>

namespace tideline::test {

/// A `tbb::parallel_for` of `steps` calls of `body`, each of which may get its own thread. It runs
/// in the current arena, or in a new one for `threads`.
void tbb_loop(int steps, const std::function<void()>& body, int threads = 0);

}  // namespace tideline::test
