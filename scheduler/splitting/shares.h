#pragma once

#include <span>
#include <vector>

/// Chooses what share of a launch each device gets. A share is a fraction of the launch's rows.
namespace tideline::scheduler {

/// What a launch would cost on one device.
struct LaunchCost {
  double seconds = 0;  ///< For the whole launch, with its data in place.
  bool is_measured = false;
  double fitting_share = 1;      ///< The data of a larger share has to stream through the device.
  double streaming_seconds = 0;  ///< What streaming would add to the whole launch.
  const void* wait_domain = nullptr;
  const void* model = nullptr;  ///< If not null, the same for devices that should be equally fast.
};

using Shares = std::vector<double>;

/// Gives devices of one model the same time, as far as theirs differ only by noise.
void level_twins(std::span<LaunchCost> costs);

/// How long a launch takes with these shares, the cost of making its devices work together
/// included.
double seconds_with(std::span<const LaunchCost> costs, const Shares& shares);

/// A share for every device, such that all end together.
Shares shares_of_all(std::span<const LaunchCost> costs);

/// The same for those devices that help. The others get none.
Shares shares_of_helpful(std::span<const LaunchCost> costs);

}  // namespace tideline::scheduler
