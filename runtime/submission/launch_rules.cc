#include "runtime/submission/launch_rules.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <string>
#include <utility>

#include "base/errors.h"
#include "base/small_vector.h"
#include "devices/compiler/footprint/footprint.h"
#include "devices/hal/launch.h"
#include "devices/hal/range.h"
#include "scheduler/regions/region.h"

namespace tideline {
namespace {

using compiler::NumberKind;
using detail::ElementKind;
using scheduler::kWidestAccess;

/// No device takes more along an axis, and the evaluator counts on that.
constexpr std::size_t kMostItems = std::size_t{1} << 43;
constexpr std::size_t kMostItemsInGroup = 2048;

/// A sweep over an argument, such as an offset or a step's number, would never find its verdict in
/// the cache. So one is also sought for all values that agree but for so many of their lowest bits.
constexpr unsigned kUnknownBits[] = {64, 10, 5};

/// In the cache: the launches that the key stands for may have different verdicts.
constexpr std::uint64_t kUndecided = ~std::uint64_t{0};

/// A sum of hashes of pairs of words, each with its own salt. No step waits for the one before.
class LaunchHash {
 public:
  void add(std::uint64_t a, std::uint64_t b) {
    __extension__ using Product = unsigned __int128;
    salt_ += 0x9e3779b97f4a7c15;
    const Product product = Product{a ^ salt_} * (b ^ std::rotl(salt_, 31));
    sum_ += static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  }

  void add_value(const KernelArgument& value, unsigned unknown_bits) {
    if (value.size == sizeof(std::uint32_t))
      return add_as<std::uint32_t>(value.bytes, unknown_bits);
    if (value.size == sizeof(std::uint64_t))
      return add_as<std::uint64_t>(value.bytes, unknown_bits);
    for (std::size_t at = 0; at < value.size; ++at)
      add_as<std::uint8_t>(static_cast<const std::byte*>(value.bytes) + at,
                           unknown_bits == 64 ? 64 : 0);
  }

  std::uint64_t value() const { return sum_; }

 private:
  template <class Word>
  void add_as(const void* bytes, unsigned unknown_bits) {
    Word word;
    std::memcpy(&word, bytes, sizeof(word));
    add(unknown_bits == 64 ? 0 : std::uint64_t{word} >> unknown_bits, 0);
  }

  std::uint64_t salt_ = 0x8ebc6af09c88c6e3;
  std::uint64_t sum_ = 0;
};

/// Hashes everything that the verdict on a launch depends on.
[[gnu::always_inline]] inline std::uint64_t hash_of(const KernelVariants& kernel,
                                                    const LaunchFacts& launch,
                                                    unsigned unknown_bits) {
  const auto& [work, arguments, counts, has_bound_count] = launch;
  const Dim3& size = work.grid.group_size;
  LaunchHash hash;
  hash.add(counts.x, size.x);
  // Most launches have one dimension.
  const bool is_flat = counts.y == 1 && counts.z == 1 && size.y == 1 && size.z == 1;
  if (!is_flat) {
    hash.add(counts.y, size.y);
    hash.add(counts.z, size.z);
  }
  std::uint64_t flags = (is_flat ? 4 : 0) + (work.is_range ? 2 : 0) + (has_bound_count ? 1 : 0) +
                        8 * arguments.size();
  std::size_t index = 0;
  for (const detail::Argument& argument : work.arguments) {
    if (const detail::View* view = argument.view) {
      const detail::Region& region = view->region;
      hash.add(region.width, std::uint64_t{view->element_size} << 32 | index << 12 |
                                 region.offset % kWidestAccess << 8 |
                                 static_cast<unsigned>(argument.mode) << 4 |
                                 static_cast<unsigned>(argument.elements) << 2 |
                                 (argument.is_bare ? 2 : 0) | (view->window ? 1 : 0));
      if (view->is_tile) hash.add(region.rows, region.pitch);
      index += view->is_tile ? 2 : 1;
      continue;
    }
    const KernelArgument& value = arguments[index];
    if (kernel.depends_on(index++, arguments.size()) &&
        value.kind != KernelArgument::Kind::kLocal) {
      hash.add_value(value, unknown_bits);
      if (argument.param != nullptr) flags |= std::uint64_t{1} << 32;
    }
  }
  hash.add(flags, unknown_bits);
  return hash.value();
}

bool has_elements_of(const compiler::DataType& type, std::size_t size, ElementKind kind) {
  if (type.size == 0 || kind == ElementKind::kByte) return true;
  if (type.number == NumberKind::kOther || kind == ElementKind::kUnknown)
    return size == type.size || size == type.scalar_size;
  return size == type.scalar_size &&
         (kind == ElementKind::kFloat) == (type.number == NumberKind::kFloat);
}

std::string describe_elements(std::size_t size, ElementKind kind) {
  const char* noun = kind == ElementKind::kInteger ? "integers"
                     : kind == ElementKind::kFloat ? "floats"
                                                   : "elements";
  return str_format("{}-byte {}", size, noun);
}

/// The rules for one implementation of the kernel.
class LaunchRules {
 public:
  LaunchRules(const backend::FunctionInfo& function, const LaunchFacts& launch, bool is_fixed,
              unsigned unknown_bits)
      : function_(function),
        kernel_(*function.portable),
        launch_(launch),
        is_fixed_(is_fixed),
        unknown_bits_(unknown_bits) {
    check_arguments(function_, launch_.arguments, launch_.work.grid.local_bytes);
    find_geometry();
    for (std::size_t i = 0; i < kernel_.parameters.size(); ++i) values_.push_back(nullptr);
    for_each_argument(function_, launch_.arguments.size(),
                      [&](std::size_t parameter, std::size_t argument) {
                        values_[parameter] = launch_.arguments[argument].bytes;
                      });
  }

  /// With unknown bits, it gives nothing unless all of their values would have this verdict.
  std::optional<std::uint64_t> apply() const {
    std::uint64_t verdict = 0;
    std::size_t index = 0;
    for (const auto& [argument, parameter] : views_of(function_, launch_)) {
      check_type(*argument, parameter);
      const std::optional<bool> is_relaxed = needs_less(*argument, parameter);
      if (!is_relaxed) return std::nullopt;
      if (*is_relaxed && index < 64) verdict |= std::uint64_t{1} << index;
      ++index;
    }
    return verdict;
  }

  void check_reach(const detail::Chunk& chunk, std::span<const ViewShape> parts) const {
    if (!geometry_ || !is_fixed_) return;
    Geometry geometry = *geometry_;
    along(geometry.begin, chunk.axis) = chunk.begin;
    along(geometry.end, chunk.axis) = chunk.end;
    const ViewShape* next = parts.data();
    for (const auto& [argument, parameter] : views_of(function_, launch_)) {
      const ViewShape& part = *next++;
      const std::optional<compiler::Footprint::Witness> access =
          compiler::footprint_of(kernel_, geometry, {values_}, parameter, part).beyond_view;
      if (!access) continue;
      const std::size_t size = argument->view->element_size;
      throw_invalid(
          "{} needs more than its part: in the chunk of rows {} to {}, {} reaches element {}, "
          "but the chunk has {} elements from {}; give it a wider halo(), or read() all of it",
          name_of(parameter), chunk.begin, chunk.end - 1, access->place,
          access->offset / static_cast<std::int64_t>(size), part.extent() / size,
          part.origin / size);
    }
  }

 private:
  /// Leaves `geometry_` empty for a grid that no device takes, which `check_limits` refuses later.
  void find_geometry() {
    const Dim3 size = group_size_of(function_, launch_.work.grid);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const std::size_t unit = launch_.work.is_range ? 1 : along(size, axis);
      if (unit == 0 || unit > kMostItemsInGroup || along(launch_.counts, axis) > kMostItems / unit)
        return;
    }
    geometry_ = launch_.work.is_range ? geometry_of_range(function_, launch_.counts, 0)
                                      : geometry_of({launch_.counts, size});
  }

  std::string name_of(std::size_t parameter) const {
    return str_format("parameter \"{}\" of kernel \"{}\"", kernel_.parameters[parameter].name,
                      kernel_.name);
  }

  void check_type(const detail::Argument& argument, std::size_t index) const {
    const compiler::ParameterDescription& parameter = kernel_.parameters[index];
    const compiler::DataType& type = parameter.type;
    const detail::View& view = *argument.view;
    if (!has_elements_of(type, view.element_size, argument.elements)) {
      throw_invalid(
          "{} points to {} ({} bytes), but its buffer has {}; as<T>() gives a view of another type",
          name_of(index), type.name, type.size,
          describe_elements(view.element_size, argument.elements));
    }
    const std::size_t alignment = std::min<std::size_t>(type.alignment, kWidestAccess);
    if (!view.region.empty() && !view.window && view.region.offset % alignment != 0) {
      throw_invalid(
          "{} points to {}, which must be aligned to {} bytes, but its view starts {} bytes into "
          "its buffer",
          name_of(index), type.name, alignment, view.region.offset);
    }
    if (parameter.is_const &&
        (argument.mode == AccessMode::kWrite || argument.mode == AccessMode::kDiscard))
      throw_invalid("{} points to const {}, but was given with write(); use read()", name_of(index),
                    type.name);
  }

  /// Throws if the access is proved wrong. Returns whether the view needs a weaker mode than it
  /// has.
  std::optional<bool> needs_less(const detail::Argument& argument, std::size_t index) const {
    if (!geometry_) return false;
    const detail::Region& region = argument.view->region;
    const ViewShape view = {region.width, region.rows, region.pitch};
    const compiler::Footprint footprint =
        compiler::footprint_of(kernel_, *geometry_, {values_, unknown_bits_}, index, view);
    const bool is_read = argument.mode == AccessMode::kRead;
    if (unknown_bits_ != 0 && (footprint.may_find_beyond_view || (is_read && footprint.may_write)))
      return std::nullopt;
    if (is_read && footprint.write) {
      throw_invalid("{} is written at {}, but was given with read(); use read_write()",
                    name_of(index), footprint.write->place);
    }
    if (is_fixed_ && footprint.beyond_view)
      throw_beyond(*footprint.beyond_view, *argument.view, index);

    if (argument.is_bare) return !kernel_.summary.may_write(index);
    if (argument.mode != AccessMode::kWrite || !is_fixed_ || argument.view->window) return false;
    if (footprint.overwrites_view && !footprint.may_read) return true;
    const std::optional<compiler::Footprint::Bytes>& written = footprint.may_write;
    const bool may_overwrite =
        written && written->first <= 0 && std::cmp_greater_equal(written->last, view.extent() - 1);
    return unknown_bits_ != 0 && may_overwrite ? std::nullopt : std::optional(false);
  }

  [[noreturn]] void throw_beyond(const compiler::Footprint::Witness& access,
                                 const detail::View& view, std::size_t index) const {
    const std::int64_t size = view.element_size;
    const std::string shape =
        view.is_tile ? str_format("a tile of {} x {}", view.region.rows, view.region.width / size)
                     : str_format("{} elements", view.region.width / size);
    throw_invalid(
        "with {} work-items, {} leaves its view: {} reaches element {}, and the view is {}",
        to_string(geometry_.value_or(Geometry()).size), name_of(index), access.place,
        access.offset / size - (access.offset % size < 0 ? 1 : 0), shape);
  }

  const backend::FunctionInfo& function_;
  const compiler::KernelDescription& kernel_;
  const LaunchFacts& launch_;
  const bool is_fixed_;
  const unsigned unknown_bits_;
  std::optional<Geometry> geometry_;
  SmallVector<const void*, 16> values_;  // By parameter.
};

/// Whether no run of a plan can change which elements the launch touches.
bool is_fixed_launch(const KernelVariants& kernel, const LaunchFacts& launch) {
  bool is_fixed = !launch.has_bound_count;
  std::size_t index = 0;
  for (const detail::Argument& argument : launch.work.arguments) {
    is_fixed &= argument.param == nullptr || !kernel.depends_on(index, launch.arguments.size());
    index += argument.view != nullptr && argument.view->is_tile ? 2 : 1;
  }
  return is_fixed;
}

std::optional<std::uint64_t> judge(const KernelVariants& kernel, const LaunchFacts& launch,
                                   unsigned unknown_bits) {
  const bool is_fixed = is_fixed_launch(kernel, launch);
  std::uint64_t verdict = kernel.has_native() ? 0 : ~std::uint64_t{0};
  for (const backend::FunctionInfo* function : kernel.portable()) {
    const std::optional<std::uint64_t> own =
        LaunchRules(*function, launch, is_fixed, unknown_bits).apply();
    if (!own) return std::nullopt;
    verdict &= *own;
  }
  return verdict;
}

/// The verdict that holds for a whole range of values around the launch's, or `kUndecided`.
std::uint64_t verdict_on_similar(const KernelVariants& kernel, const LaunchFacts& launch) {
  VerdictCache& cache = kernel.range_verdicts();
  // The first launch of each shape only leaves a mark, so that a sweep over shapes pays no more.
  const std::uint64_t shape = hash_of(kernel, launch, kUnknownBits[0]);
  if (!cache.find(~shape)) {
    cache.keep(~shape, 0);
    return kUndecided;
  }
  for (const unsigned bits : kUnknownBits) {
    const std::uint64_t key = bits == kUnknownBits[0] ? shape : hash_of(kernel, launch, bits);
    std::optional<std::uint64_t> verdict = cache.find(key);
    if (!verdict)
      cache.keep(key, verdict.emplace(judge(kernel, launch, bits).value_or(kUndecided)));
    if (*verdict == kUndecided) continue;
    kernel.last_unknown_bits().store(bits, std::memory_order_relaxed);
    return *verdict;
  }
  return kUndecided;
}

[[gnu::noinline]] std::uint64_t verdict_on_new(const KernelVariants& kernel,
                                               const LaunchFacts& launch, std::uint64_t key) {
  std::uint64_t verdict = verdict_on_similar(kernel, launch);
  if (verdict == kUndecided) verdict = judge(kernel, launch, /*unknown_bits=*/0).value_or(0);
  kernel.verdicts().keep(key, verdict);
  return verdict;
}

}  // namespace

SmallVector<ViewArgument, 8> views_of(const backend::FunctionInfo& function,
                                      const LaunchFacts& launch) {
  SmallVector<ViewArgument, 8> views;
  const detail::Argument* next = launch.work.arguments.data();
  for_each_argument(function, launch.arguments.size(),
                    [&](std::size_t parameter, std::size_t index) {
                      if (launch.arguments[index].kind == KernelArgument::Kind::kStride) return;
                      if (next->view != nullptr) views.push_back({next, parameter});
                      ++next;
                    });
  return views;
}

void check_reach(const KernelVariants& kernel, const LaunchFacts& launch,
                 const detail::Chunk& chunk, std::span<const ViewShape> parts) {
  for (const backend::FunctionInfo* function : kernel.portable()) {
    LaunchRules(*function, launch, is_fixed_launch(kernel, launch), /*unknown_bits=*/0)
        .check_reach(chunk, parts);
  }
}

std::uint64_t hash_of_launch(const KernelVariants& kernel, const LaunchFacts& launch,
                             std::span<const std::uint64_t> more) {
  LaunchHash hash;
  hash.add(hash_of(kernel, launch, /*unknown_bits=*/0), more.size());
  for (const std::uint64_t word : more) hash.add(word, 0);
  return hash.value();
}

std::uint64_t apply_launch_rules(const KernelVariants& kernel, const LaunchFacts& launch) {
  if (kernel.portable().empty()) return 0;
  if (const unsigned bits = kernel.last_unknown_bits().load(std::memory_order_relaxed)) {
    const auto verdict = kernel.range_verdicts().find(hash_of(kernel, launch, bits));
    if (verdict && *verdict != kUndecided) return *verdict;
    kernel.last_unknown_bits().store(0, std::memory_order_relaxed);
  }
  const std::uint64_t key = hash_of(kernel, launch, /*unknown_bits=*/0);
  const std::optional<std::uint64_t> verdict = kernel.verdicts().find(key);
  return verdict ? *verdict : verdict_on_new(kernel, launch, key);
}

}  // namespace tideline
