#pragma once

#include <memory>
#include <utility>

#include "python/core/dlpack.h"

namespace tideline::python {

/// The elements of a view in one memory, as a task or another library gets them.
struct Memory {
  /// The slots of its Python type, which give it the buffer protocol if it is on the host.
  static const PyType_Slot kSlots[];

  Memory(dlpack::Tensor elements, std::shared_ptr<void> owner)
      : tensor(std::move(elements)), storage(std::move(owner)) {}
  Memory(Memory&&) = default;
  ~Memory() {
    if (storage.use_count() == 1) unlocked([&] { storage.reset(); });
  }

  dlpack::Tensor tensor;
  /// Keeps the memory as far as that is possible. It may be null.
  std::shared_ptr<void> storage;
};

/// A NumPy array over memory of the host.
nb::object to_numpy(Memory memory);

}  // namespace tideline::python
