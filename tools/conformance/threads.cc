// Use from many threads.

#include <exception>
#include <latch>
#include <thread>

#include <dlfcn.h>

#include "tools/conformance/checks.h"
#include "tools/conformance/expect.h"
#include "tools/conformance/fixture.h"

namespace tideline::conformance {
namespace {

/// Starts `body(index)` on new threads all at once, and throws what any of them threw.
void on_threads(std::uint32_t count, const std::function<void(std::uint32_t)>& body) {
  std::vector<std::exception_ptr> errors(count);
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (std::uint32_t index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      start.arrive_and_wait();
      try {
        body(index);
      } catch (...) {
        errors[index] = std::current_exception();
      }
    });
  }
  threads.clear();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

/// Eight threads launch one kernel, and each launch must see its own arguments.
void one_kernel(Fixture& fixture, std::size_t queue_count) {
  constexpr std::uint32_t kThreads = 8;
  constexpr std::uint32_t kLaunches = 50;
  const Kernel kernel = fixture.kernel("multiply_add");
  std::vector<Queue*> queues(queue_count);
  for (Queue*& queue : queues) queue = &fixture.add_queue(QueueKind::kCompute);
  Words expected(kThreads * kLaunches, 1000);
  auto* words = fixture.upload(expected);
  on_threads(kThreads, [&](std::uint32_t thread) {
    Queue& queue = *queues[thread % queue_count];
    for (std::uint32_t launch = 0; launch < kLaunches; ++launch) {
      queue.launch(kernel, kSingle, thread, launch, words + thread * kLaunches + launch);
      expected[thread * kLaunches + launch] = 1000 * thread + launch;
    }
    queue.synchronize();
  });
  expect_equal("the launches' results", fixture.download(words, expected.size()), expected);
}

/// Takes a block from allocation to free. `step` runs each stage, on a thread of its choice.
void use_in_steps(Fixture& fixture, const std::function<void(const std::function<void()>&)>& step) {
  Allocator& allocator = fixture.device().allocator();
  std::uint32_t* word = nullptr;
  step([&] {
    allocator.trim();
    word = static_cast<std::uint32_t*>(allocator.allocate(4, 4, MemoryKind::kDevice));
  });
  step([&] {
    DeviceUnderTest target(fixture.device().spec());
    Fixture(target).kernel("multiply_add");
  });
  step([&] {
    Queue queue = fixture.device().create_queue();
    queue.fill(word, 1, 6);
    queue.launch(fixture.kernel("multiply_add"), kSingle, 7u, 0u, word);
  });
  step([&] { expect_equal("the result", fixture.download(word, 1), {42}); });
  step([&] {
    allocator.deallocate(word);
    allocator.trim();
  });
}

void fresh_threads(Fixture& fixture) {
  use_in_steps(fixture, [](const auto& part) { on_threads(1, [&](std::uint32_t) { part(); }); });
}

/// Calls a function of the CUDA driver, which the back end has loaded.
template <class... Arguments>
void call_cuda(const char* name, Arguments... arguments) {
  const std::unique_ptr<void, int (*)(void*)> driver(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD),
                                                     dlclose);
  void* function = driver ? dlsym(driver.get(), name) : nullptr;
  expect(function != nullptr, str_format("the CUDA driver has no {}", name));
  expect_equal(str_format("the status of {}", name),
               reinterpret_cast<int (*)(Arguments...)>(function)(arguments...), 0);
}

void cuda_context_kept(Fixture& fixture) {
  skip_unless(fixture.device().spec().backend == Backend::kCuda, "only CUDA has a current context");
  const auto expect_kept = [&](void* context) {
    use_in_steps(fixture, [&](const auto& part) {
      part();
      void* current = nullptr;
      call_cuda("cuCtxGetCurrent", &current);
      expect_equal("the caller's current context", current, context);
    });
  };
  on_threads(1, [&](std::uint32_t) {
    expect_kept(nullptr);
    int device = 0;
    call_cuda("cuDeviceGet", &device, static_cast<int>(fixture.device().spec().ordinal));
    void* own = nullptr;
    call_cuda("cuCtxCreate_v2", &own, 0u, device);
    expect_kept(own);
    call_cuda("cuCtxDestroy_v2", own);
  });
}

}  // namespace

std::vector<Check> thread_checks() {
  return {{"threads/one_kernel_one_queue", [](Fixture& fixture) { one_kernel(fixture, 1); }},
          {"threads/one_kernel_many_queues", [](Fixture& fixture) { one_kernel(fixture, 8); }},
          {"threads/fresh_threads", fresh_threads},
          {"threads/cuda_context_kept", cuda_context_kept}};
}

}  // namespace tideline::conformance
