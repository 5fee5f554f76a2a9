// Intel's compiler builds the kernels of the built-in functions' test.

#include <cstddef>
#include <string>
#include <vector>

#include "tests/intel_driver/support.h"
#include "tests/kernels/builtins/trials.h"
#include "tests/support/environment.h"

namespace tideline::test {
namespace {

class IntelBuiltins : public IntelGpus, public testing::WithParamInterface<Scalar> {};

TEST_P(IntelBuiltins, Build) {
  std::vector<Call> calls = calls_on(GetParam());
  if (!gpu.properties().fp64) {
    if (GetParam().name == "double") GTEST_SKIP() << "this family has no doubles";
    std::erase_if(calls, [](const Call& call) { return call.result.name == "double"; });
  }
  const std::vector<Trial> trials =
      schedule(calls, from_environment("TIDELINE_TEST_SEED", 1U)).trials;
  const Program program = rt.compile(source_of(trials, kTrialsInKernel, /*is_reference=*/false));
  ASSERT_EQ(program.size(), (trials.size() + kTrialsInKernel - 1) / kTrialsInKernel);
  for (std::size_t index = 0; index < program.size(); ++index)
    EXPECT_TRUE(program.kernel(index).runs_on(gpu)) << program.kernel(index).name();
}

INSTANTIATE_TEST_SUITE_P(, IntelBuiltins, testing::ValuesIn(kScalars),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace tideline::test
