#pragma once

#include <cstddef>
#include <functional>
#include <new>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include <tideline/access.h>
#include <tideline/args.h>
#include <tideline/buffer.h>
#include <tideline/image.h>

/// Templates that store a task's C++ callable and arguments. They are not part of the API.
namespace tideline::detail {

/// One stored argument. For a view or a parameter, `get` consumes the next binding.
template <class T>
struct Captured {
  static_assert(!BufferView<T>, "say what the task does with it: read(), write() or read_write()");
  static_assert(!std::is_same_v<T, Access>, "an untyped Access goes into Args, or into uses()");
  T value;

  T&& get(const Binding*&) { return std::move(value); }
  const T& get(const Binding*&) const { return value; }
};

template <class T>
struct Captured<TypedAccess<std::span<T>>> {
  Captured(const Access&) {}
  std::span<T> get(const Binding*& next) const {
    const Binding& binding = *next++;
    return {reinterpret_cast<T*>(binding.data), binding.width / sizeof(T)};
  }
};

template <class T>
struct Captured<TypedAccess<TileSpan<T>>> {
  Captured(const Access&) {}
  TileSpan<T> get(const Binding*& next) const {
    const Binding& binding = *next++;
    return {reinterpret_cast<T*>(binding.data), binding.rows, binding.width / sizeof(T),
            binding.pitch / sizeof(T)};
  }
};

template <class T>
struct Captured<Param<T>> {
  Captured(const Param<T>&) {}
  T get(const Binding*& next) const { return load_argument<T>((next++)->data); }
};

template <>
struct Captured<Args> {
  Args args;

  BoundArgs get(const Binding*& next) const { return Internals::make<BoundArgs>(args, next); }
};

/// Calls `function` with the `captured` arguments, after the `NativeContext` if `kNative`.
template <bool kNative, class Function, class Tuple>
void invoke_with(Function& function, Tuple& captured, [[maybe_unused]] const Binding* next,
                 [[maybe_unused]] NativeContext* context) {
  std::apply(
      [&](auto&... each) {
        // Braces, unlike a call, evaluate from left to right.
        std::tuple<decltype(each.get(next))...> bound{each.get(next)...};
        std::apply(
            [&](auto&&... values) {
              if constexpr (kNative) {
                std::invoke(function, *context, std::forward<decltype(values)>(values)...);
              } else {
                std::invoke(function, std::forward<decltype(values)>(values)...);
              }
            },
            std::move(bound));
      },
      captured);
}

template <class Function>
inline constexpr bool kIsStdFunction = false;
template <class Signature>
inline constexpr bool kIsStdFunction<std::function<Signature>> = true;

/// Whether calling `Function` with `Arguments` may change the function object. A `std::function` is
/// assumed to, because its const call operator may call a mutable target.
template <bool kNative, class Function, class... Arguments>
constexpr bool may_change() {
  const auto with = []<class... First>(std::type_identity<First>...) {
    return !std::is_invocable_v<const Function&, First...,
                                decltype(std::declval<const Captured<Arguments>&>().get(
                                    std::declval<const Binding*&>()))...>;
  };
  if constexpr (kNative) {
    return kIsStdFunction<Function> || with(std::type_identity<NativeContext&>());
  } else {
    return kIsStdFunction<Function> || with();
  }
}

/// A callable with its arguments. If it is called only once (`kOnce`), the call may move from them.
template <bool kNative, bool kOnce, class Function, class... Arguments>
struct Closure {
  using Tuple = std::tuple<Captured<Arguments>...>;
  static constexpr bool kIsNative = kNative;
  static constexpr bool kIsStateful = [] {
    if constexpr (kOnce) {
      return false;
    } else {
      return may_change<kNative, Function, Arguments...>();
    }
  }();

  [[no_unique_address]] Function function;
  [[no_unique_address]] Tuple arguments;

  void operator()(const Binding* bindings, NativeContext* context) {
    using Callee = std::conditional_t<kOnce || kIsStateful, Function, const Function>;
    using Values = std::conditional_t<kOnce, Tuple, const Tuple>;
    invoke_with<kNative, Callee, Values>(function, arguments, bindings, context);
  }
};

/// A copy of a recorded closure's function for one run. It refers to the original's arguments.
template <class Original>
struct RunCopy {
  static constexpr bool kIsNative = Original::kIsNative;
  static constexpr bool kIsStateful = false;

  explicit RunCopy(const Original& original)
      : function(original.function), arguments(original.arguments) {}

  void operator()(const Binding* bindings, NativeContext* context) {
    invoke_with<kIsNative>(function, arguments, bindings, context);
  }

  decltype(Original::function) function;
  const typename Original::Tuple& arguments;
};

template <class C>
void destroy_closure(void* closure) noexcept {
  static_cast<C*>(closure)->~C();
}

template <class C>
constexpr const ClosureType* run_copy_of();

template <class Function>
inline constexpr bool kKeepsResult = requires { requires Function::kKeepsResultInTask; };

/// The `ClosureType` of `C`, which is constructed from a `Source`.
template <class C, class Source = C>
inline constexpr ClosureType kClosureType = {
    C::kIsNative,
    sizeof(C),
    alignof(C),
    [](void* to, void* from) { new (to) C(std::move(*static_cast<Source*>(from))); },
    [](void* closure, const Binding* bindings, NativeContext* context) {
      (*static_cast<C*>(closure))(bindings, context);
    },
    std::is_trivially_destructible_v<C> ? nullptr : destroy_closure<C>,
    C::kIsStateful,
    run_copy_of<C>(),
    kKeepsResult<decltype(C::function)>,
};

template <class C>
constexpr const ClosureType* run_copy_of() {
  if constexpr (C::kIsStateful && std::is_copy_constructible_v<decltype(C::function)>) {
    return &kClosureType<RunCopy<C>, C>;
  } else {
    return nullptr;
  }
}

/// The argument as the scheduler sees it: a view, a parameter, or nothing.
template <class T>
Argument closure_argument(const T& argument) {
  if constexpr (std::is_base_of_v<Access, T>) {
    return argument_of(argument);
  } else if constexpr (Parameter<T>) {
    return {.param = &Internals::info(argument)};
  } else {
    return {};
  }
}

}  // namespace tideline::detail
