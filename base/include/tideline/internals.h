#pragma once

#include <utility>

/// Programs must not use `tideline::detail`, and any release may change it.
namespace tideline::detail {

/// Gives the library access to the private members of the API's classes, which name it as a friend.
struct Internals {
  template <class Handle, class... Parts>
  static Handle make(Parts&&... parts) {
    return Handle(std::forward<Parts>(parts)...);
  }

  template <class View>
  static auto&& view(View&& view) {
    return std::forward<View>(view).view_;
  }
  static auto arguments(const auto& args) { return args.arguments(); }
  static auto without_buffers(const auto& args) { return args.without_buffers(); }
  static auto& core(const auto& device) { return *device.core_; }
  static auto& info(const auto& param) { return param.info(); }
  static auto* op(const auto& task) { return task.op_; }
  static auto& scheduler(const auto& runtime) { return *runtime.scheduler_; }
  static auto& state(const auto& queue) { return queue.state(); }
  static auto& variants(const auto& kernel) { return kernel.variants(); }

  static auto add(const auto& builder, const auto& work) { return builder.add(work); }
  static auto take(auto& sequence, auto count) { return sequence.take(count); }
  static void lose(const auto& sequence, auto first, auto end, const auto& error) {
    sequence.lose(first, end, error);
  }
};

}  // namespace tideline::detail
