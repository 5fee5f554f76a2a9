#pragma once

#include <optional>

#include "python/core/array.h"
#include "python/core/dlpack.h"

/// How arrays of other libraries get into buffers, and out of them.
namespace tideline::python {

/// A buffer over the memory of `array`, which has `__dlpack__`.
Array wrap(const Ref<Session>& session, nb::handle array, bool is_exclusive);

/// `__dlpack_device__` and `__dlpack__` of a buffer.
dlpack::Place place_of(const Array& array);
nb::object export_array(const Ref<Array>& array, nb::handle stream, nb::handle max_version,
                        std::optional<dlpack::Place> wanted, std::optional<bool> copy);

/// `values`, an array on the host, as a NumPy array.
nb::object host_array(nb::handle values);

void upload(const Session& session, const Array& array, nb::handle values);

/// Returns `out`, or a new NumPy array if that is None.
nb::object download(const Session& session, const Array& array, nb::handle out);

}  // namespace tideline::python
