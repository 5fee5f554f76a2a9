#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include <level_zero/ze_ddi.h>

#include "tests/level_zero_driver/control.h"
#include "tests/level_zero_driver/profile.h"

/// A Level Zero driver for tests, which is as unforgiving as the specification allows. All of its
/// state is under one lock, which every function in this namespace expects to be held.
namespace tideline::test_driver {

/// Ends the process, because the application broke a rule that a real driver would not check.
[[noreturn]] void broken(const char* rule, std::string_view what);

inline void require(bool holds, const char* rule, std::string_view what) {
  if (!holds) broken(rule, what);
}

/// What a handle points at.
struct Object {
  virtual ~Object() = default;
  Object* parent = nullptr;
  std::size_t children = 0;
  std::size_t pending_uses = 0;  ///< Uses by commands that were submitted and have not ended.
  bool is_in_call = false;
};

struct State {
  std::mutex mutex;
  /// A command has ended, or the devices were hung or resumed.
  std::condition_variable_any progress;
  std::unordered_map<const void*, std::shared_ptr<Object>> objects;
  /// These keep the storage of destroyed objects, so that no handle is reused.
  std::vector<std::weak_ptr<Object>> destroyed;
  std::mt19937 random;
  bool paused = false;

  const char* current_call = "";
  std::map<std::string_view, std::uint64_t> calls;
  Failure failure;
  std::uint64_t failed_calls = 0;
  ze_command_queue_desc_t last_queue = {};
  std::uint64_t counter_events_made = 0;
};

State& state();

/// Releases the lock for a scope.
class Unlocked {
 public:
  Unlocked() : call_(state().current_call) { state().mutex.unlock(); }
  ~Unlocked() {
    state().mutex.lock();
    state().current_call = call_;
  }

 private:
  const char* call_;
};

/// Makes an object, whose address is its handle. It must be destroyed before `parent`.
template <class T, class Handle>
T& make(Handle* handle, Object* parent) {
  auto object = std::make_shared<T>();
  object->parent = parent;
  if (parent != nullptr) ++parent->children;
  *handle = reinterpret_cast<Handle>(object.get());
  state().objects[object.get()] = object;
  return *object;
}

template <class T>
std::shared_ptr<T> share(const void* handle) {
  const auto found = state().objects.find(handle);
  auto object =
      found == state().objects.end() ? nullptr : std::dynamic_pointer_cast<T>(found->second);
  require(object != nullptr, "handles", "a handle was destroyed, or is of another kind or driver");
  return object;
}

template <class T>
T& get(const void* handle) {
  return *share<T>(handle);
}

/// Destroys an object that nothing depends on any more.
void destroy(Object& object);

/// Marks a handle that takes one thread at a time, for the length of a call.
class Exclusive {
 public:
  explicit Exclusive(Object& object);
  ~Exclusive() { object_.is_in_call = false; }

 private:
  Object& object_;
};

/// Answers a call that lists things, where `write(index, item)` fills in one.
template <class T, class Write>
void enumerate(std::size_t total, std::uint32_t* count, T* items, Write write) {
  if (*count == 0 || *count > total) *count = static_cast<std::uint32_t>(total);
  for (std::uint32_t index = 0; items != nullptr && index < *count; ++index) {
    write(index, items[index]);
  }
}

/// The extension struct of a type in a `pNext` chain, or null.
template <class T>
T* extension(const void* next, ze_structure_type_t type) {
  auto* link = static_cast<ze_base_properties_t*>(const_cast<void*>(next));
  while (link != nullptr && link->stype != type) {
    link = static_cast<ze_base_properties_t*>(link->pNext);
  }
  return reinterpret_cast<T*>(link);
}

template <std::size_t Size>
struct Name {
  constexpr Name(const char (&name)[Size]) { std::copy_n(name, Size, text); }
  char text[Size] = {};
};

/// Counts a call, and returns the failure that a test has ordered for it, if any.
ze_result_t begin_call(const char* name);

/// What the loader calls: `Function`, under the lock. A function that returns nothing succeeds.
template <Name kName, auto Function, class... Arguments>
ze_result_t entry(Arguments... arguments) {
  const std::lock_guard lock(state().mutex);
  const ze_result_t failure = begin_call(kName.text);
  const std::string_view name = kName.text;
  const bool destroys = name.ends_with("Destroy") || name.ends_with("Free");
  if (failure != ZE_RESULT_SUCCESS && !destroys) return failure;
  if constexpr (std::is_void_v<decltype(Function(arguments...))>) {
    Function(arguments...);
    return failure;
  } else {
    return Function(arguments...);
  }
}

}  // namespace tideline::test_driver
