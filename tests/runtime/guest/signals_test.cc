// Signals and the floating-point mode, which a new thread would inherit from its creator.

#include <cfenv>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>

#include <sys/wait.h>
#include <xmmintrin.h>

#include "tests/runtime/guest/support.h"

namespace tideline::test {
namespace {

bool is_blocked(int signal) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  return sigismember(&blocked, signal) == 1;
}

class Signals : public testing::TestWithParam<const char*> {};

TEST_P(Signals, NoThreadButTheApplicationsTakesAnAsynchronousOne) {
  SKIP_WITHOUT(GetParam());
  in_new_process([] {
    Runtime rt({.devices = GetParam(), .threads = 2, .memory_limit = kMiB});
    expect_mixed_work_to_run(rt, compile_increment(rt));
    alarm(0);
    for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGALRM, SIGRTMIN + 1}) {
      EXPECT_FALSE(is_blocked(signal));
      sigset_t awaited;
      sigemptyset(&awaited);
      sigaddset(&awaited, signal);
      pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
      // Any other thread that does not block it would take it, and end the process.
      kill(getpid(), signal);
      int received = 0;
      EXPECT_EQ(sigwait(&awaited, &received), 0);
      EXPECT_EQ(received, signal);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(, Signals, testing::Values("cpu", "cpu,sim:0-1", "cpu,ze:0", "cpu,cuda:0"),
                         name_of_devices);

TEST(Signal, WorkersTakeFaultsAndProfilersTicks) {
  Runtime rt({.devices = "cpu", .threads = 2});
  on_each_kind_of_worker(rt, rt.device("cpu"), [] {
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF, SIGVTALRM})
      EXPECT_FALSE(is_blocked(signal)) << signal;
    EXPECT_TRUE(is_blocked(SIGTERM));
  });
}

TEST(Signal, AChildThatATaskForksCanBeTerminated) {
  Runtime rt({.devices = "cpu"});
  int status = 0;
  rt.task().call([&] {
    EXPECT_TRUE(is_blocked(SIGTERM));
    const pid_t child = fork();
    if (child == 0) {
      execl("/bin/sleep", "sleep", "20", nullptr);
      _exit(1);
    }
    kill(child, SIGTERM);
    waitpid(child, &status, 0);
  });
  rt.wait_all();
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM) << status;
}

TEST(Signal, ACompilerThatATaskStartsBlocksNone) {
  in_new_process([] {
    // This "compiler" fails, and so its output comes back in the error.
    const std::string compiler = testing::TempDir() + "tell_mask";
    std::ofstream(compiler)
        << "#!/bin/bash\nexec grep SigBlk /proc/self/status /no/such/file >&2\n";
    std::filesystem::permissions(compiler, std::filesystem::perms::owner_all);
    setenv("TIDELINE_COMPILER", compiler.c_str(), /*replace=*/1);
    Runtime rt({.devices = "cpu"});
    rt.task().call([&] {
      EXPECT_TRUE(is_blocked(SIGTERM));
      EXPECT_ERROR(kCompilation, compile_increment(rt), "SigBlk:\t0000000000000000");
    });
    rt.wait_all();
  });
}

constexpr unsigned kFlushToZero = 0x8040;

void set_odd_mode() {
  std::fesetround(FE_UPWARD);
  _mm_setcsr(_mm_getcsr() | kFlushToZero);
}

void expect_default_mode() {
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);  // It reads the x87 control word.
  EXPECT_EQ(_mm_getcsr() & ~0x3FU, 0x1F80);
}

TEST(FloatingPoint, ThreadsStartInTheDefaultModeWhateverTheirCreatorHas) {
  in_new_process([] {
    set_odd_mode();
    Runtime rt({.devices = "cpu,sim:0", .threads = 2});
    for (DeviceContext* device : rt.devices())
      on_each_kind_of_worker(rt, *device, expect_default_mode);
    // The queue's own thread calls this back.
    const auto filled = make_host_signal();
    filled->when_reached(1, [](const std::exception_ptr&) { expect_default_mode(); });
    rt.task().on(rt.device("sim:0")).signals(filled->at(1)).fill(rt.buffer<int>(1), 1).wait();
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
  });
}

TEST(FloatingPoint, EveryGroupOfAKernelRunsInTheDefaultMode) {
  in_new_process([] {
    set_odd_mode();
    Runtime rt({.devices = "cpu,sim:0", .threads = 2});
    const Program program =
        rt.load({host_function("spoil", [](const Grid&) { set_odd_mode(); }), portable(R"(
      kernel void main(global int* is_right, float one, float tiny) {
        is_right[get_global_id(0)] = one + tiny == one && as_int(tiny * one) != 0;
      })")});
    const auto is_right = rt.buffer<int>(kManyItems);
    for (DeviceContext* device : rt.devices()) {
      for (const Grid& grid : {kManyGroups, Grid{.group_size = {64}}}) {
        rt.task().on(*device).uses(read_write(is_right)).launch(program.kernel("spoil"), {});
        rt.task().on(*device).launch(program.kernel(), grid, read_write(is_right), 1.0F, 1e-40F);
        EXPECT_THAT(rt.download(is_right), testing::Each(1)) << device->name();
      }
    }
  });
}

}  // namespace
}  // namespace tideline::test
