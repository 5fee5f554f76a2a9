// The command line on machines whose GPU software is missing or broken. It runs on the Level Zero
// test driver.

#include <set>
#include <string>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/tools/invoke.h"

namespace tideline {
namespace {

using testing::Contains;
using testing::HasSubstr;

struct Lack {
  const char* name;
  const char* backend;
  const char* variables;
  const char* problem;
};

void PrintTo(const Lack& lack, std::ostream* out) { *out << lack.name; }

constexpr Lack kLacks[] = {
    {"no_loader", "ze", "TIDELINE_TEST_HIDDEN_LIBRARY=libze_loader.so.1",
     "loader is not installed"},
    {"no_driver", "ze", "ZE_ENABLE_ALT_DRIVERS=libno_such_driver.so", "found no driver"},
    {"broken_driver", "ze", "TIDELINE_TEST_DRIVER=broken", "_driver.so failed to start"},
    {"no_nvidia_driver", "cuda", "TIDELINE_TEST_HIDDEN_LIBRARY=libcuda.so.1",
     "driver is not installed"},
    {"no_nvidia_gpu", "cuda", "TIDELINE_TEST_CUDA_INIT=100", "sees no GPU"},
    {"broken_nvidia_driver", "cuda", "TIDELINE_TEST_CUDA_INIT=999",
     "NVIDIA's driver failed to start"}};

class MissingDrivers : public testing::TestWithParam<Lack> {
 protected:
  static Outcome invoke_lacking(const std::string& arguments) {
    // ASan wants to be the first library, but the preloaded library replaces no allocation
    // function.
    const std::string preload =
        "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 "
        "LD_PRELOAD=tests/tools/missing_drivers.so ";
    return invoke(arguments, preload + GetParam().variables);
  }
};

TEST_P(MissingDrivers, TheListingTellsThisProblemAndNoOther) {
  const Outcome listing = invoke_lacking("devices --json");
  ASSERT_EQ(listing.status, 0) << listing.err;
  const nlohmann::json result = listing.json();
  std::string problem;
  for (const nlohmann::json& backend : result.at("backends")) {
    if (backend.at("name") == GetParam().backend && backend.at("available") == false)
      problem = backend.at("problem");
  }
  for (const Lack& lack : kLacks) {
    EXPECT_EQ(problem.find(lack.problem) != std::string::npos,
              std::string(lack.name) == GetParam().name)
        << lack.name << " against: " << problem;
  }
  EXPECT_THAT(invoke_lacking("devices").out, HasSubstr("missing: " + problem));
}

TEST_P(MissingDrivers, EveryOtherBackEndWorks) {
  const nlohmann::json whole = invoke("devices --json").json();
  std::set<std::string> others;
  for (const nlohmann::json& device : whole.at("devices")) {
    if (device.at("backend") != GetParam().backend) others.insert(device.at("backend"));
  }
  ASSERT_THAT(others, Contains("cpu"));
  std::set<std::string> choices = {""};  // With no list, it takes what it finds.
  for (const std::string& backend : others) choices.insert(" --devices " + backend);
  for (const std::string& choice : choices) {
    const Outcome run = invoke_lacking("run pipeline --bytes 64K --chunks 2 --json" + choice);
    ASSERT_EQ(run.status, 0) << choice << run.err;
    EXPECT_EQ(run.json().at("verified"), true) << choice;
  }
}

INSTANTIATE_TEST_SUITE_P(, MissingDrivers, testing::ValuesIn(kLacks),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tideline
