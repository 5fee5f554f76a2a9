#pragma once

#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline::test {

using testing::Each;
using testing::ElementsAre;

/// A runtime with only the device that is the test's parameter.
class OnOneDevice : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { open(/*check_bounds=*/false); }

  void open(bool check_bounds) {
    SKIP_WITHOUT(GetParam());
    rt = std::make_unique<Runtime>(
        RuntimeOptions{.devices = GetParam(), .check_bounds = check_bounds});
  }

  /// The source's kernel `f`.
  Kernel compile(const std::string& source) {
    return rt->compile(source, {.name = "test.cl"}).kernel("f");
  }

  /// What that kernel leaves in its first argument, which is `count` zeros at first.
  template <class T = int, class Shape, class... Arguments>
  std::vector<T> run(const std::string& source, const Shape& shape, std::size_t count,
                     const Arguments&... arguments) {
    const Buffer<T> out = rt->buffer<T>(count);
    rt->task().launch(compile(source), shape, out, arguments...);
    return rt->download(out);
  }

  std::unique_ptr<Runtime> rt;
};

#define ON_EACH_DEVICE(Suite)                                                          \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "sim:0", "ze:0", "cuda:0"), \
                           name_of_devices)

/// `element(i)` for each `i` below `count`.
template <class Element>
auto tabulate(int count, Element element) {
  std::vector<decltype(element(0))> values;
  values.reserve(count);
  for (int i = 0; i < count; ++i) values.push_back(element(i));
  return values;
}

inline std::vector<int> first_numbers(int count) {
  return tabulate(count, [](int i) { return i; });
}

}  // namespace tideline::test
