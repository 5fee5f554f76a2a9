#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

namespace tideline {

/// A process-wide list of the live objects of one type. It suits a few objects only. Thread-safe.
template <class T>
class Registry {
 public:
  static void add(T& object) {
    const std::lock_guard lock(state().mutex);
    state().objects.push_back(&object);
  }

  static void remove(T& object) {
    const std::lock_guard lock(state().mutex);
    std::erase(state().objects, &object);
  }

  static std::size_t size() {
    const std::lock_guard lock(state().mutex);
    return state().objects.size();
  }

  /// No object is removed during the call.
  template <class Visit>
  static void for_each(Visit visit) {
    const std::lock_guard lock(state().mutex);
    for (T* object : state().objects) visit(*object);
  }

 private:
  struct State {
    std::mutex mutex;
    std::vector<T*> objects;
  };

  /// Never destroyed, as the objects may be static.
  static State& state() {
    static auto* const instance = new State;
    return *instance;
  }
};

}  // namespace tideline
