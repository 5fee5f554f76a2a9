#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "devices/backends/cuda/resident/lanes.h"
#include "devices/compiler/format/resident_abi.h"

namespace tideline::cuda::resident {

namespace abi = tideline_resident;

/// The host's copy of what a resident kernel reads, in the format of resident_abi.h.
class Table {
 public:
  struct Range {
    std::size_t begin;
    std::size_t end;
  };

  /// In each round, the `flag_writers` wait until all lanes have read the last round's flag. Throws
  /// `kOutOfMemory` if it would take 4 GiB.
  Table(const Launches& launches, const Lanes& lanes, std::span<const std::uint32_t> flag_writers);

  std::span<const std::byte> bytes() const { return bytes_; }
  std::size_t lanes() const { return lanes_; }
  std::size_t timelines() const { return timelines_; }

  /// Where the steps of a task's launches are.
  std::span<const std::uint32_t> steps_of(std::size_t task) const {
    return std::span(steps_).subspan(first_steps_[task],
                                     first_steps_[task + 1] - first_steps_[task]);
  }

  /// Takes on a task's new grids and arguments, for which `Launches::update` returned true.
  void update(const Launches& launches, std::size_t task);

  /// What the device's copy lacks since the last call, in few ranges. The first time that is all.
  /// Later ones leave out the `Lane`s, which the device writes.
  std::vector<Range> take_changes();

 private:
  class Builder;

  std::vector<std::byte> bytes_;
  std::size_t lanes_;
  std::size_t timelines_ = abi::kRoundEnded + 1;
  std::vector<std::uint32_t> steps_;  // By task, then by launch, then by share.
  std::vector<std::size_t> first_steps_ = {0};
  std::vector<Range> changes_;
};

}  // namespace tideline::cuda::resident
