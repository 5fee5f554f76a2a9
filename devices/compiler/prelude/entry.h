// What an entry point needs, derived from the type of its kernel. Like all files of this folder, it
// is compiled at run time ahead of portable source, and includes no header.

namespace tideline_portable {

using size_t = decltype(sizeof(0));

namespace entry {

template <size_t... I>
struct Indices {};

template <size_t N, size_t... I>
struct CountTo : CountTo<N - 1, N - 1, I...> {};

template <size_t... I>
struct CountTo<0, I...> {
  using Type = Indices<I...>;
};

/// A parameter's kind, as a signature has it.
template <class T>
constexpr unsigned kKind = 0;
template <class T>
constexpr unsigned kKind<T*> = 1;

template <class T, class... Others>
constexpr bool kIsAmong = false;
template <class T, class First, class... Others>
constexpr bool kIsAmong<T, First, Others...> = kIsAmong<T, Others...>;
template <class T, class... Others>
constexpr bool kIsAmong<T, T, Others...> = true;

template <class T>
constexpr unsigned kind_of() {
  if (kIsAmong<T, float, double>) return 4;
  if (__is_enum(T)) return 3;
  return kIsAmong<T, char, signed char, unsigned char, short, unsigned short, int, unsigned, long,
                  unsigned long, long long, unsigned long long>
             ? 3
             : kKind<T>;
}

struct Parameter {
  unsigned kind;
  unsigned size;
  unsigned alignment;
};

/// The place of parameter `I` among the packed arguments.
template <size_t I, class T>
struct Slot {
  static constexpr Parameter describe() { return {kind_of<T>(), sizeof(T), alignof(T)}; }
  T get(void*) const { return value; }

  T value;
};

/// A `__local` pointer, which was rewritten as a reference to tell it apart. It takes no room.
template <size_t I, class Pointer>
struct Slot<I, Pointer&&> {
  static constexpr Parameter describe() { return {2, 0, 1}; }
  Pointer get(void* local_memory) const { return static_cast<Pointer>(local_memory); }
};

/// The words that devices/compiler/signature.h reads.
template <size_t Parameters>
struct Signature {
  unsigned words[6 + 3 * Parameters];
};

template <class Positions, class... T>
struct Packed;

/// A kernel's arguments in order, each at its natural alignment.
template <size_t... I, class... T>
struct Packed<Indices<I...>, T...> : Slot<I, T>... {
  static_assert((0 + ... + (Slot<I, T>::describe().kind == 2)) <= 1,
                "a kernel may have only one __local pointer parameter");

  template <auto Kernel>
  void call([[maybe_unused]] void* local_memory) const {
    Kernel(Slot<I, T>::get(local_memory)...);
  }

  static constexpr Signature<sizeof...(T)> signature(unsigned order, unsigned x, unsigned y,
                                                     unsigned z) {
    Signature<sizeof...(T)> result = {{order, x, y, z, sizeof(Packed), sizeof...(T)}};
    const Parameter parameters[] = {Slot<I, T>::describe()..., {}};
    unsigned offset = 0;
    for (size_t i = 0; i != sizeof...(T); ++i) {
      const Parameter parameter = parameters[i];
      offset = (offset + parameter.alignment - 1) / parameter.alignment * parameter.alignment;
      result.words[6 + 3 * i] = parameter.kind;
      result.words[7 + 3 * i] = parameter.size;
      result.words[8 + 3 * i] = offset;
      offset += parameter.size;
    }
    return result;
  }
};

template <class... T>
Packed<typename CountTo<sizeof...(T)>::Type, T...> pack(void (*kernel)(T...));

}  // namespace entry
}  // namespace tideline_portable

// Entry points are expanded among the user's macros, so they use only names that are Tideline's.

template <auto Kernel>
using TidelinePacked = decltype(tideline_portable::entry::pack(Kernel));

template <auto Kernel, unsigned Order, unsigned X, unsigned Y, unsigned Z>
constexpr auto tideline_describe() {
  return TidelinePacked<Kernel>::signature(Order, X, Y, Z);
}

// Kernels are ordered by line, and counted within a line, where a macro may make many. NVRTC has no
// `__COUNTER__`, so each kernel declares an overload of `tideline_next` that the next one prefers.

constexpr unsigned kTidelineRanks = 64;

template <unsigned Line, unsigned Rank = kTidelineRanks - 1>
struct TidelinePlace : TidelinePlace<Line, Rank - 1> {};

template <unsigned Line>
struct TidelinePlace<Line, 0> {};

template <unsigned Order>
struct TidelineOrder {
  static constexpr unsigned kTidelineValue = Order;
  using TidelineNextPlace = TidelinePlace<Order / kTidelineRanks, Order % kTidelineRanks + 1>;
};

template <unsigned Line>
TidelineOrder<Line * kTidelineRanks> tideline_next(TidelinePlace<Line, 0>);

/// Follows each kernel. Passing `name` on expands the macros in it.
#define TIDELINE_ENTRY(name, function, x, y, z) \
  TIDELINE_ORDER(name) TIDELINE_DEFINE_ENTRY(name, function, x, y, z)

#define TIDELINE_ORDER(name)                                              \
  constexpr unsigned tideline_order_##name =                              \
      decltype(tideline_next(TidelinePlace<__LINE__>()))::kTidelineValue; \
  TidelineOrder<tideline_order_##name + 1> tideline_next(                 \
      TidelineOrder<tideline_order_##name>::TidelineNextPlace);
