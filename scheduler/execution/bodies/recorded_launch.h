#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <tideline/grid.h>
#include <tideline/program.h>
#include <tideline/queue.h>

#include "base/small_vector.h"
#include "scheduler/ops/body.h"

namespace tideline::scheduler {

/// A kernel launch in a graph. It is for no device in particular, and any number of threads may run
/// it at once, so it packs its arguments anew each time.
class RecordedLaunch final : public Body {
 public:
  /// Where one of the kernel's arguments comes from.
  struct Source {
    enum class Kind : std::uint8_t { kConstant, kSlice, kTile, kParam };
    Kind kind;
    std::uint32_t size;  ///< Of a constant, or of a tile's elements.
  };

  /// The constants lie one after another in `constants`. Each other source takes the next binding,
  /// and after them so does each dimension of the groups that `is_bound`. All was checked for every
  /// device that it may run on.
  RecordedLaunch(Kernel kernel, const Grid& grid, std::array<bool, 3> is_bound,
                 std::span<const Source> sources, std::span<const std::byte> constants);

  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  template <class Launch>
  void launch_with(const DeviceCore& device, const Binding* bindings, Launch launch) const;

  const Kernel kernel_;
  const Grid grid_;
  const std::array<bool, 3> is_bound_;
  SmallVector<Source, 4> sources_;
  SmallVector<std::byte, 16> constants_;
};

/// The value of a bounded parameter.
std::size_t amount_of(std::span<const std::byte> value);

}  // namespace tideline::scheduler
