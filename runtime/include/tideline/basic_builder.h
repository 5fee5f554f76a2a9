#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <source_location>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tideline/args.h>
#include <tideline/buffer.h>
#include <tideline/closure.h>
#include <tideline/device_context.h>
#include <tideline/export.h>
#include <tideline/grid.h>
#include <tideline/native_context.h>
#include <tideline/program.h>
#include <tideline/sequence.h>
#include <tideline/split.h>

namespace tideline {

namespace detail {

/// What `when` and `unless` ask for.
struct Condition {
  View flag;
  bool runs_if_set = true;
};

/// A `T` that is constructed only when it is first changed. Most builders leave all their lists
/// empty, and to construct and destroy those would be a tenth of a small task's cost.
template <class T>
class Lazy {
 public:
  bool is_touched() const { return value_.has_value(); }
  const T* operator->() const { return value_ ? &*value_ : &kUntouched; }
  T& edit() { return value_ ? *value_ : value_.emplace(); }

 private:
  static constinit inline const T kUntouched = {};

  std::optional<T> value_;
};

/// The options of a task that own memory.
struct TaskExtras {
  std::vector<Access> uses;
  std::shared_ptr<Sequence> sequence;
  std::vector<Condition> conditions;  ///< All of them must hold.
  std::vector<Access> delegated;
  std::vector<DeviceContext*> devices;  ///< If not empty, the only ones that may run the task.
};

/// The options of a task: everything but its work and its edges.
struct TaskSpec {
  /// Whether it has no option but a name and a device.
  bool is_plain() const {
    return priority == 0 && !always_runs && !is_split && seconds < 0 && !extras.is_touched();
  }

  std::string name;
  std::source_location location;
  DeviceContext* device = nullptr;
  int priority = 0;
  bool always_runs = false;
  bool is_capturable = false;
  bool is_split = false;
  bool uses_all_devices = false;  ///< Each of `devices` gets a chunk, even if it does not help.
  double seconds = -1;            ///< Negative if no cost was given.
  Lazy<TaskExtras> extras = {};
};

/// The work-items of a split launch from `begin` to `end` along `axis`.
struct Chunk {
  std::size_t axis;
  std::size_t begin;
  std::size_t end;
  double share = 1;  ///< Of the launch's work-items.
  /// For each view among the arguments: the bytes of the whole view before it, or a tile's rows.
  std::span<const std::size_t> origins = {};
};

// The four kinds of work. They only refer to the caller's objects.

struct LaunchWork {
  const Kernel& kernel;
  const Grid& grid;
  std::span<const Argument> arguments;
  const ParamGrid::Groups* counts = nullptr;  ///< If set, in place of the grid's groups.
  bool is_range = false;                      ///< `counts` are work-items, and `grid` is unused.
  const View* count = nullptr;   ///< For `Range::from`: the size, of which `counts` has the most.
  const Chunk* chunk = nullptr;  ///< If set, the views are parts, and the whole launch was checked.
};
struct ClosureWork {
  const ClosureType& type;
  void* closure;  ///< The task moves from this object.
  std::span<const Argument> arguments;
};
struct CopyWork {
  const View& from;
  const View& to;
};
struct FillWork {
  const View& view;
  std::span<const std::byte> pattern;
};

/// Returns `seconds`. Throws if it is negative or not finite.
TIDELINE_API double checked_cost(double seconds);

/// Returns `devices`. Throws if there is none, or if one is null or is there twice.
TIDELINE_API std::vector<DeviceContext*> checked_devices(std::vector<DeviceContext*> devices);

}  // namespace detail

/// A range of `DeviceContext*`, such as `Runtime::devices()`.
template <class Devices>
concept DeviceRange = std::ranges::input_range<Devices> &&
                      std::convertible_to<std::ranges::range_reference_t<Devices>, DeviceContext*>;

/// The options and kinds of work that `TaskBuilder` and `NodeBuilder` share. `launch`, `call`,
/// `native`, `copy` and `fill` check the task, capture its arguments, and return its `Handle`
/// without waiting for its dependencies.
template <class Builder, class Handle>
class BasicBuilder {
 public:
  // Each setter has a `[[nodiscard]]` overload for a temporary, so that the compiler warns if a
  // builder is dropped without being given work.

  /// Runs the task on `device`. By default, the task goes where its data is and the load is low.
  Builder& on(DeviceContext& device) & {
    spec_.device = &device;
    if (spec_.extras.is_touched()) spec_.extras.edit().devices.clear();
    return self();
  }
  [[nodiscard]] Builder&& on(DeviceContext& device) && { return std::move(on(device)); }

  /// Lets Tideline choose only among `devices`.
  template <DeviceRange Devices = std::initializer_list<DeviceContext*>>
  Builder& on(Devices&& devices) & {
    std::vector<DeviceContext*> list;
    for (DeviceContext* device : devices) list.insert(list.end(), device);
    spec_.extras.edit().devices = detail::checked_devices(std::move(list));
    spec_.device = nullptr;
    spec_.uses_all_devices = false;
    return self();
  }
  template <DeviceRange Devices = std::initializer_list<DeviceContext*>>
  [[nodiscard]] Builder&& on(Devices&& devices) && {
    return std::move(on(devices));
  }

  /// Cuts a `launch` along its last dimension into chunks, for the devices that help. The kernel
  /// sees the ids of the whole launch, and indexes whole views. Each access says what a chunk
  /// needs: see `Partition`.
  Builder& split() & {
    spec_.is_split = true;
    return self();
  }
  [[nodiscard]] Builder&& split() && { return std::move(split()); }

  /// The same, with a chunk for each of `devices`, as far as there are rows.
  template <DeviceRange Devices = std::initializer_list<DeviceContext*>>
  Builder& split(Devices&& devices) & {
    on(devices);
    spec_.uses_all_devices = true;
    return split();
  }
  template <DeviceRange Devices = std::initializer_list<DeviceContext*>>
  [[nodiscard]] Builder&& split(Devices&& devices) && {
    return std::move(split(devices));
  }

  /// Among ready tasks that no device has yet, the highest priority goes first. The default is 0.
  Builder& priority(int rank) & {
    spec_.priority = rank;
    return self();
  }
  [[nodiscard]] Builder&& priority(int rank) && { return std::move(priority(rank)); }

  /// Estimates how long the task runs, to guide its placement.
  Builder& cost(std::chrono::duration<double> time) & {
    spec_.seconds = detail::checked_cost(time.count());
    return self();
  }
  [[nodiscard]] Builder&& cost(std::chrono::duration<double> time) && {
    return std::move(cost(time));
  }

  /// Declares an access to data that is not among the task's arguments, so that the task is ordered
  /// with the other users of that data.
  Builder& uses(Access access) & {
    spec_.extras.edit().uses.push_back(std::move(access));
    return self();
  }
  [[nodiscard]] Builder&& uses(Access access) && { return std::move(uses(std::move(access))); }

  /// Orders the task by data that only its children use. None of it is brought to the task.
  Builder& delegates(Access access) & {
    spec_.extras.edit().delegated.push_back(std::move(access));
    return self();
  }
  [[nodiscard]] Builder&& delegates(Access access) && {
    return std::move(delegates(std::move(access)));
  }

  /// Carries out the task only if any byte of `flag` is not 0 at the task's turn. Otherwise the
  /// task ends well, and its views keep their contents. The task reads `flag`.
  Builder& when(const BufferView auto& flag) & {
    spec_.extras.edit().conditions.push_back({detail::Internals::view(flag), true});
    return self();
  }
  [[nodiscard]] Builder&& when(const BufferView auto& flag) && { return std::move(when(flag)); }

  /// As `when`, but only if every byte of `flag` is 0.
  Builder& unless(const BufferView auto& flag) & {
    spec_.extras.edit().conditions.push_back({detail::Internals::view(flag), false});
    return self();
  }
  [[nodiscard]] Builder&& unless(const BufferView auto& flag) && { return std::move(unless(flag)); }

  /// Runs the task even if a predecessor failed or was cancelled, as a clean-up must. The output of
  /// such a predecessor has unspecified contents, and stays failed unless this task declares a
  /// `write` of it. The task still fails if a valid input cannot be copied to its device.
  Builder& always() & {
    spec_.always_runs = true;
    return self();
  }
  [[nodiscard]] Builder&& always() && { return std::move(always()); }

  /// Gives the task the next number of `sequence` when it is submitted, or at each run of its plan.
  Builder& numbered(std::shared_ptr<Sequence> sequence) & {
    spec_.extras.edit().sequence = std::move(sequence);
    return self();
  }
  [[nodiscard]] Builder&& numbered(std::shared_ptr<Sequence> sequence) && {
    return std::move(numbered(std::move(sequence)));
  }

  /// Promises that the `native` function enqueues the same work whenever its arguments are the
  /// same, and may be captured into a CUDA Graph or a command list. A plan then calls the function
  /// only when its arguments change.
  Builder& capturable() & {
    spec_.is_capturable = true;
    return self();
  }
  [[nodiscard]] Builder&& capturable() && { return std::move(capturable()); }

  /// Launches a kernel. Each argument is a value; the result of `read`, `write`, `read_write` or
  /// `local`; or a bare buffer or tile, which is read if the kernel is proved not to write it, and
  /// else read and written. One `Args` may stand for all.
  template <class... Arguments>
  Handle launch(const Kernel& kernel, const Grid& grid, const Arguments&... arguments) const {
    return launch_with({kernel, grid, {}}, arguments...);
  }
  // A template, so that a braced list goes to the other one.
  template <std::same_as<Range> Items, class... Arguments>
  Handle launch(const Kernel& kernel, const Items& range, const Arguments&... arguments) const {
    return launch_with({kernel, Grid(), {}, &range, true, detail::Internals::view(range).get()},
                       arguments...);
  }

  /// Calls `function(arguments...)` on a `cpu` or `sim` device. It gets a `std::span` for each
  /// buffer and a `TileSpan` for each tile, valid during the call, and a copy of anything else.
  template <class Function, class... Arguments>
  Handle call(Function&& function, Arguments&&... arguments) const {
    return capture<false>(std::forward<Function>(function), std::forward<Arguments>(arguments)...);
  }

  /// Calls `function(NativeContext&, arguments...)` on any thread, with the device's context
  /// current. The spans point to the device's memory. The function must only enqueue work, on the
  /// context's stream or list, and the task ends when that work does.
  template <class Function, class... Arguments>
  Handle native(Function&& function, Arguments&&... arguments) const {
    return capture<true>(std::forward<Function>(function), std::forward<Arguments>(arguments)...);
  }

  /// Copies a view to another of the same size, which it may overlap. Tiles' shapes must match.
  template <BufferView From, BufferView To>
    requires std::is_same_v<typename From::value_type, typename To::value_type>
  Handle copy(const From& from, const To& to) const {
    return self().add(detail::CopyWork{detail::Internals::view(from), detail::Internals::view(to)});
  }

  /// Sets every element of `view` to `value`.
  template <BufferView V>
  Handle fill(const V& view, const typename V::value_type& value) const {
    return self().add(
        detail::FillWork{detail::Internals::view(view), std::as_bytes(std::span(&value, 1))});
  }

 private:
  friend Builder;

  BasicBuilder(std::string&& name, std::source_location location) : spec_{{}, location} {
    if (!name.empty()) spec_.name = std::move(name);  // Even an empty string is slow to move.
  }

  Builder& self() { return static_cast<Builder&>(*this); }
  const Builder& self() const { return static_cast<const Builder&>(*this); }

  template <class... Arguments>
  Handle launch_with(detail::LaunchWork work, const Arguments&... arguments) const {
    const detail::Argument list[] = {detail::kernel_argument(arguments)..., {}};
    work.arguments = {list, sizeof...(Arguments)};
    return self().add(work);
  }
  Handle launch_with(detail::LaunchWork work, const Args& args) const {
    const std::vector<detail::Argument> list = detail::Internals::arguments(args);
    work.arguments = list;
    return self().add(work);
  }

  template <bool kNative, class Function, class... Arguments>
  Handle capture(Function&& function, Arguments&&... arguments) const {
    using Closure = detail::Closure<kNative, Builder::kRunsOnce, std::decay_t<Function>,
                                    std::decay_t<Arguments>...>;
    constexpr bool kHasList = (std::is_same_v<std::decay_t<Arguments>, Args> || ...);
    static_assert(!kHasList || sizeof...(Arguments) == 1, "an Args stands for all arguments");
    if constexpr (kHasList) {
      Closure closure{std::forward<Function>(function),
                      {{detail::Internals::without_buffers(arguments)}...}};
      return self().add(detail::ClosureWork{detail::kClosureType<Closure>, &closure,
                                            detail::Internals::arguments(arguments)...});
    } else {
      const detail::Argument list[] = {detail::closure_argument(arguments)..., {}};
      Closure closure{
          std::forward<Function>(function),
          {detail::Captured<std::decay_t<Arguments>>{std::forward<Arguments>(arguments)}...}};
      return self().add(detail::ClosureWork{
          detail::kClosureType<Closure>, &closure, {list, sizeof...(Arguments)}});
    }
  }

  detail::TaskSpec spec_;
};

}  // namespace tideline
