#include <algorithm>
#include <string>
#include <vector>

#include <fmt/format.h>

#include <tideline/mpi.h>

#include "mpi/protocol/private_communicator.h"
#include "mpi/rendezvous.h"

namespace tideline::mpi {
namespace {

/// This rank's index among the ranks of its machine.
std::size_t local_rank(MPI_Comm communicator) {
  const detail::PrivateCommunicator all(communicator);
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(all.handle, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  int rank = 0;
  MPI_Comm_rank(machine, &rank);
  MPI_Comm_free(&machine);
  return rank;
}

}  // namespace

std::string local_devices(std::string_view kind, MPI_Comm communicator) {
  detail::rendezvous(communicator, detail::CollectiveCall::kLocalDevices);
  const std::size_t rank = local_rank(communicator);
  if (kind == "cpu") return "cpu";
  if (kind == "sim") return fmt::format("cpu,sim:{}", rank);

  const std::vector<BackendInfo> backends = discover();
  for (const Backend backend : {Backend::kCuda, Backend::kLevelZero}) {
    if (!kind.empty() && kind != to_string(backend)) continue;
    BackendInfo info = *std::ranges::find(backends, backend, &BackendInfo::backend);
    std::erase_if(info.devices,
                  [](const DeviceInfo& device) { return device.properties.compute_queues == 0; });
    if (!info.devices.empty()) return "cpu," + info.devices[rank % info.devices.size()].spec.name();
    if (kind.empty()) continue;
    throw Error(ErrorCode::kUnavailable,
                fmt::format("there is no {} device: {}", kind,
                            info.problem.empty() ? "none of them can compute" : info.problem));
  }
  if (kind.empty()) return "cpu";
  throw Error(ErrorCode::kInvalidArgument,
              fmt::format("\"{}\" is no kind of device; they are cpu, cuda, sim and ze", kind));
}

}  // namespace tideline::mpi
