#pragma once

#include <functional>
#include <memory>
#include <typeindex>
#include <utility>
#include <vector>

namespace tideline {

/// The objects that `NativeContext::local` made for one queue, in order of creation.
class QueueLocals {
 public:
  QueueLocals() = default;
  QueueLocals(QueueLocals&&) = default;
  ~QueueLocals() { clear(); }

  void* find(std::type_index type, const std::function<std::shared_ptr<void>()>& make) {
    for (const auto& [known, object] : objects_) {
      if (known == type) return object.get();
    }
    std::shared_ptr<void> object = make();
    return objects_.emplace_back(type, std::move(object)).second.get();
  }

  bool empty() const { return objects_.empty(); }

  /// Destroys the newest object first, because it may use the older ones.
  void clear() {
    while (!objects_.empty()) objects_.pop_back();
  }

 private:
  std::vector<std::pair<std::type_index, std::shared_ptr<void>>> objects_;
};

}  // namespace tideline
