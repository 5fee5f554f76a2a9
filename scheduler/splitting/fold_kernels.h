#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <mutex>
#include <utility>

#include <tideline/access.h>
#include <tideline/program.h>

#include "scheduler/coherence/transfers.h"
#include "scheduler/machine/device.h"

namespace tideline::scheduler {

/// A reduction of one type of number.
struct Reducer {
  FillPattern identity() const;

  Reduction reduction;
  detail::Division::Number number;
  std::size_t size;

  friend auto operator<=>(const Reducer&, const Reducer&) = default;
};

/// The portable kernels that fold partial results. Each is compiled at its first use. Thread-safe.
class FoldKernels {
 public:
  explicit FoldKernels(const Devices& devices) : devices_(devices) {}

  /// A kernel `fold(total, stride, partial...)` for a range of columns by rows. It combines so many
  /// `partials` from left to right, and then the result with `total`. Only `total` has a stride.
  Kernel get(const Reducer& reducer, std::size_t partials);

  /// Unloads the kernels, before their devices close.
  void clear();

 private:
  const Devices& devices_;
  std::mutex mutex_;
  std::map<std::pair<Reducer, std::size_t>, Kernel> kernels_;
};

}  // namespace tideline::scheduler
