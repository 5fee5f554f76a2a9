// Grids, and launches that must be refused.

#include "tools/conformance/checks.h"
#include "tools/conformance/expect.h"
#include "tools/conformance/fixture.h"

namespace tideline::conformance {
namespace {

/// The group size that `kernel` sees, and how many work-items run.
void expect_shape(Fixture& fixture, const char* kernel, const Grid& grid, const Dim3& size) {
  auto* out = fixture.upload(Words(4));
  fixture.queue().launch(fixture.kernel(kernel), grid, out);
  Words expected;
  for (const std::size_t n : {size.x, size.y, size.z, size.count() * grid.groups.count()}) {
    expected.push_back(static_cast<std::uint32_t>(n));
  }
  expect_equal("the group size and the number of work-items", fixture.download(out, 4), expected);
}

void default_group(Fixture& fixture) { expect_shape(fixture, "shape", {.groups = {3}}, {64}); }

void required_group(Fixture& fixture) {
  expect_shape(fixture, "fixed_shape", {.groups = {3}}, {8, 2});
  expect_refusal({"fixed_shape", "8 x 2 x 1"},
                 [&] { expect_shape(fixture, "fixed_shape", {.group_size = {16}}, {16}); });
}

void largest_group(Fixture& fixture) {
  const std::size_t most = fixture.kernel("shape").max_group_size(fixture.device());
  expect(most <= fixture.properties().max_group_size, "a kernel's limit is above the device's");
  const Dim3 size = {std::min(most, fixture.properties().max_group_extent.x)};
  expect_shape(fixture, "shape", {.groups = {2}, .group_size = size}, size);
}

void many_groups(Fixture& fixture) {
  expect_shape(fixture, "shape", {.groups = {70'001}, .group_size = {1}}, {1});
}

void wrong_grids(Fixture& fixture) {
  const Kernel shape = fixture.kernel("shape");
  const std::size_t most = shape.max_group_size(fixture.device());
  auto* out = fixture.upload(Words(4));
  const auto launch = [&](const Grid& grid) {
    return [&, grid] { fixture.queue().launch(shape, grid, out); };
  };
  expect_refusal({"too large", "shape", str_format("{}", most)},
                 launch({.group_size = {most + 1}}));
  expect_refusal({"too large"}, launch({.group_size = {most, 2}}));
  expect_refusal({"too large"}, launch({.group_size = {std::size_t{1} << 32, 1ul << 32}}));
  expect_refusal({"no work-items"}, launch({.group_size = {4, 0}}));
  expect_refusal({"too many"}, launch({.groups = {1, fixture.properties().max_groups.y + 1}}));
  expect_refusal({"local memory"}, launch({.local_bytes = fixture.properties().local_memory + 1}));
  expect_refusal({"local_bytes"},
                 [&] { fixture.queue().launch(fixture.kernel("reverse"), {}, out, 4u); });
  expect_equal("the output of refused launches", fixture.download(out, 4), Words(4));
}

void wrong_arguments(Fixture& fixture) {
  Queue& queue = fixture.queue();
  const Kernel kernel = fixture.kernel("multiply_add");
  auto* x = fixture.upload(Words{10});
  expect_refusal({"multiply_add", "takes 3", "got 2"}, [&] { queue.launch(kernel, {}, 1u, x); });
  expect_refusal({"multiply_add", "takes 3", "got 4"},
                 [&] { queue.launch(kernel, {}, 1u, 2u, x, x); });
  expect_refusal({"argument 2", "multiply_add", "4-byte", "8-byte"},
                 [&] { queue.launch(kernel, {}, 1u, 2.0, x); });
  expect_refusal({"argument 1", "a buffer was given"}, [&] { queue.launch(kernel, {}, x, 2u, x); });
  expect_refusal({"argument 3", "is a buffer"},
                 [&] { queue.launch(kernel, {}, 1u, 2u, std::uint64_t{0}); });
  expect_refusal({"empty"}, [&] { queue.launch(Kernel(), {}); });
  expect_refusal({"copy queue"},
                 [&] { fixture.add_queue(QueueKind::kCopy).launch(kernel, {}, 1u, 2u, x); });
  queue.launch(kernel, kSingle, 3u, 4u, x);
  expect_equal("the one launch that was right", fixture.download(x, 1), {34});
}

}  // namespace

std::vector<Check> launch_checks() {
  return {{"launches/default_group", default_group}, {"launches/required_group", required_group},
          {"launches/largest_group", largest_group}, {"launches/many_groups", many_groups},
          {"launches/wrong_grids", wrong_grids},     {"launches/wrong_arguments", wrong_arguments}};
}

}  // namespace tideline::conformance
