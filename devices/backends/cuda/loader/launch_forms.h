#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include <tideline/grid.h>

#include "base/small_vector.h"
#include "devices/backends/cuda/loader/api.h"

/// Puts a launch into the forms that the driver takes.
namespace tideline::cuda {

/// A size of a launch, which was checked against the device's limits.
inline unsigned narrow(std::size_t checked) { return static_cast<unsigned>(checked); }

/// The address of each parameter within packed arguments.
inline SmallVector<void*, 16> parameters_of(const std::byte* arguments,
                                            std::span<const std::size_t> offsets) {
  SmallVector<void*, 16> parameters;
  for (const std::size_t offset : offsets)
    parameters.push_back(const_cast<std::byte*>(arguments + offset));
  return parameters;
}

inline CUgraphNodeParams blank_node(CUgraphNodeType type) {
  CUgraphNodeParams node;
  std::memset(&node, 0, sizeof(node));  // The driver wants all of the union to be zero.
  node.type = type;
  return node;
}

inline CUgraphNodeParams kernel_node(CUcontext context, CUfunction function, const Grid& grid,
                                     void** parameters) {
  CUgraphNodeParams node = blank_node(CU_GRAPH_NODE_TYPE_KERNEL);
  node.kernel.func = function;
  node.kernel.gridDimX = narrow(grid.groups.x);
  node.kernel.gridDimY = narrow(grid.groups.y);
  node.kernel.gridDimZ = narrow(grid.groups.z);
  node.kernel.blockDimX = narrow(grid.group_size.x);
  node.kernel.blockDimY = narrow(grid.group_size.y);
  node.kernel.blockDimZ = narrow(grid.group_size.z);
  node.kernel.sharedMemBytes = narrow(grid.local_bytes);
  node.kernel.kernelParams = parameters;
  node.kernel.ctx = context;
  return node;
}

}  // namespace tideline::cuda
