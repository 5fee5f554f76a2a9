#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include <nanobind/ndarray.h>

#include "python/core/layout.h"

/// The capsules of the DLPack protocol, in its versions 0 and 1.
namespace tideline::python::dlpack {

/// A device's type and ordinal, as `__dlpack_device__` gives them.
using Place = std::pair<int, int>;

inline constexpr int kCpu = nb::device::cpu::value;
inline constexpr int kCuda = nb::device::cuda::value;
inline constexpr int kOneApi = nb::device::oneapi::value;

/// An array's elements, and where they are.
struct Tensor {
  std::byte* data;
  Place place;
  StridedLayout elements;
  bool is_read_only = false;
};

/// Calls `array.__dlpack__`, and returns the capsule. `stream` is None for the host.
nb::object request(nb::handle array, nb::handle stream);

/// What `capsule` describes, which stays valid while the capsule lives. Throws for a copy, and for
/// an array that no view can express.
Tensor open(nb::handle capsule);

/// Makes a capsule that keeps `owner`. `max_version` is the consumer's, or None.
nb::object seal(const Tensor& tensor, Kept owner, nb::handle max_version, bool is_copy = false);

}  // namespace tideline::python::dlpack
