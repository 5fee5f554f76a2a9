// The parts of a burst that need no GPU.

#include "devices/backends/cuda/bursts/backlog.h"

#include <cstring>
#include <latch>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "devices/backends/cuda/bursts/chains.h"
#include "devices/backends/cuda/bursts/pace.h"
#include "tests/support/sanitized.h"

namespace tideline::cuda::bursts {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

/// Notes what it is given. Each command carries a number.
class PretendStream final : public Issuer {
 public:
  Ticket launch(Backlog& backlog, std::size_t number) {
    return backlog.push<Launch>(*this, function_, Grid{}, std::as_bytes(std::span(&number, 1)));
  }
  Ticket copy(Backlog& backlog, std::size_t number) {
    return backlog.push<StridedCopy>(*this, StridedCopy{.width = number});
  }

  void issue(Ticket, const Command& command) noexcept override {
    if (gate != nullptr) std::exchange(gate, nullptr)->wait();
    const auto* const launch = std::get_if<Launch>(&command);
    numbers.push_back(launch != nullptr ? number_of(*launch)
                                        : std::get_if<StridedCopy>(&command)->width);
    calls.push_back(1);
  }

  std::size_t issue(Ticket, std::span<const Launch* const> launches) noexcept override {
    const std::size_t count = std::max<std::size_t>(Chains::length_for(launches.size()), 1);
    for (const Launch* launch : launches.first(count)) numbers.push_back(number_of(*launch));
    calls.push_back(count);
    return count;
  }

  std::latch* gate = nullptr;  ///< The first single command waits for it.
  std::vector<std::size_t> numbers;
  std::vector<std::size_t> calls;  ///< How many commands each call of the driver had.

 private:
  static std::size_t number_of(const Launch& launch) {
    std::size_t number = 0;
    std::memcpy(&number, launch.arguments().data(), sizeof(number));
    return number;
  }

  backend::Function function_;
};

std::vector<std::size_t> numbers_below(std::size_t count) {
  std::vector<std::size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST(Backlog, IssuesALoneLaunchThoughNothingFollows) {
  PretendStream stream;
  Backlog backlog;
  ASSERT_TRUE(backlog.start());
  backlog.await(stream.launch(backlog, 7));
  EXPECT_THAT(stream.numbers, ElementsAre(7));
}

TEST(Backlog, JoinsTheLaunchesThatPiledUpUntilAnotherCommandOrStream) {
  PretendStream stream, other;
  std::latch gate(1);
  stream.gate = &gate;
  {
    Backlog backlog;
    ASSERT_TRUE(backlog.start());
    std::size_t next = 0;
    const auto launch = [&](std::size_t count) {
      while (count-- != 0) stream.launch(backlog, next++);
    };
    const Ticket first = stream.copy(backlog, next++);
    launch(64 + 16 + 3 + 1);
    stream.copy(backlog, next++);
    launch(5);
    other.launch(backlog, 0);
    launch(16);
    EXPECT_FALSE(backlog.has_issued(first));
    gate.count_down();
  }
  EXPECT_THAT(stream.calls, ElementsAre(1, 64, 16, 3, 1, 1, 3, 2, 16));
  EXPECT_EQ(stream.numbers, numbers_below(107));
  EXPECT_THAT(other.calls, ElementsAre(1));
}

TEST(Backlog, KeepsTheOrderOfEachStreamUnderSeveralSubmitters) {
  constexpr std::size_t kCommands = test::kSanitized ? 3000 : 30'000;
  std::vector<PretendStream> streams(3);
  Backlog backlog;
  std::vector<std::jthread> submitters;
  submitters.reserve(streams.size());
  for (unsigned seed = 0; seed < streams.size(); ++seed) {
    submitters.emplace_back([&, seed] {
      std::mt19937 random(seed);
      PretendStream& stream = streams[seed];
      ASSERT_TRUE(backlog.start());
      for (std::size_t number = 0; number < kCommands; ++number) {
        const Ticket ticket =
            random() % 50 == 0 ? stream.copy(backlog, number) : stream.launch(backlog, number);
        if (random() % 2000 != 0 && number + 1 != kCommands) continue;
        backlog.await(ticket);
        ASSERT_EQ(stream.numbers, numbers_below(number + 1)) << "seed " << seed;
      }
    });
  }
}

TEST(Pace, ABurstIsManyQuickCommandsWithNoWaitAmongThem) {
  Pace pace;
  Deadline now = Deadline() + 1s;
  const auto burst_after = [&](int commands, Deadline::duration gap) {
    bool is_in_burst = false;
    while (commands-- != 0) {
      is_in_burst = pace.begin_command(now += gap);
      pace.end_driver_call(now += 20us);
    }
    return is_in_burst;
  };
  EXPECT_FALSE(burst_after(100, 2 * Pace::kMostGap));
  EXPECT_FALSE(burst_after(Pace::kLeastBurst - 1, 1us));
  EXPECT_TRUE(burst_after(2, 1us));
  EXPECT_FALSE(pace.is_long());
  EXPECT_TRUE(burst_after(100, 1us));
  EXPECT_TRUE(pace.is_long());
  EXPECT_TRUE(burst_after(1, 1ms)) << "one pause does not end a long burst";
  EXPECT_FALSE(burst_after(2, 1ms));
  EXPECT_TRUE(burst_after(100, 1us));
  pace.note_wait();
  EXPECT_FALSE(burst_after(1, 1us));
}

TEST(Pace, OnlyASteadyBurstSkipsTheClockAndOnlyForAFewCommands) {
  Pace pace;
  Deadline now = Deadline() + 1s;
  int timed = 0;
  const auto submit = [&](int commands, Deadline::duration gap) {
    bool is_in_burst = false;
    for (timed = 0; commands-- != 0; now += gap)
      is_in_burst = pace.skip_command() || (++timed, pace.begin_command(now));
    return is_in_burst;
  };
  EXPECT_TRUE(submit(2 * Pace::kLeastBurst, 1us));
  EXPECT_EQ(timed, 2 * Pace::kLeastBurst);
  submit(100, 1us);
  EXPECT_TRUE(submit(100, 1us));
  EXPECT_EQ(timed, 25);
  EXPECT_FALSE(submit(7, 1ms));
}

}  // namespace
}  // namespace tideline::cuda::bursts
