#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <tideline/tideline.h>

#include "benchmarks/cuda_driver.h"
#include "devices/compiler/format/kernel_description.h"

namespace tideline::benchmarks {

/// Zero-filled device memory, with no Tideline in between.
template <class T>
class PlainArray {
 public:
  explicit PlainArray(std::size_t size) : size_(size) {
    PLAIN_CUDA(cuMemAlloc, &address_, size * sizeof(T));
    set(std::vector<T>(size));
  }
  ~PlainArray() { cuda_symbol<decltype(&cuMemFree)>("cuMemFree_v2")(address_); }
  PlainArray(const PlainArray&) = delete;
  PlainArray& operator=(const PlainArray&) = delete;

  CUdeviceptr at(std::size_t index = 0) const { return address_ + index * sizeof(T); }

  void set(const std::vector<T>& values) const {
    PLAIN_CUDA(cuMemcpyHtoD, address_, values.data(), size_ * sizeof(T));
    PLAIN_CUDA(cuStreamSynchronize, nullptr);
  }
  std::vector<T> get() const {
    std::vector<T> values(size_);
    PLAIN_CUDA(cuMemcpyDtoH, values.data(), address_, size_ * sizeof(T));
    return values;
  }

 private:
  std::size_t size_;
  CUdeviceptr address_ = 0;
};

/// The entry point of a portable kernel in PTX. Its one parameter is a struct of the kernel's
/// arguments, followed by the implicit ones.
struct Entry {
  CUfunction function;
  compiler::KernelDescription description;
};

/// With `Edges::kProgrammatic`, each kernel starts early and waits for its predecessors by itself.
enum class Edges { kPlain, kProgrammatic };

/// For programmatic edges, `ptx` must be for sm_90 or later. Unless the launches will be
/// `is_whole`, their last group may be cut short.
Entry load_entry(const Image& ptx, const char* kernel, Edges edges = Edges::kPlain,
                 bool is_whole = true);

/// A CUDA Graph, with exactly the edges that it is given.
class HandBuilt {
 public:
  explicit HandBuilt(Edges edges = Edges::kPlain);
  ~HandBuilt();
  HandBuilt(const HandBuilt&) = delete;
  HandBuilt& operator=(const HandBuilt&) = delete;

  /// Adds a kernel that follows some of the earlier ones, by their positions.
  template <class Arguments>
  void add(const Entry& entry, const Grid& grid, const std::vector<std::size_t>& after,
           const Arguments& arguments) {
    add_portable(entry, grid, after, std::as_bytes(std::span(&arguments, 1)));
  }

  /// Adds a kernel that follows the last node of the same body.
  template <class Arguments>
  void append(const Entry& entry, const Grid& grid, const Arguments& arguments) {
    add(entry, grid, last(), arguments);
  }

  /// Makes the kernels that are added from now on the body of a WHILE node.
  void begin_loop();
  /// Ends that body with a kernel of one thread, which stops the loop once the int at `flag` is
  /// set.
  void end_loop(CUdeviceptr flag);
  /// The same for an IF node, after a kernel of one thread that reads the int at `flag`.
  void begin_branch(CUdeviceptr flag);
  void end_branch();

  void launch(CUstream stream);

 private:
  /// The graph itself, or the body of a conditional node.
  struct Level {
    CUgraph graph = nullptr;
    CUgraphConditionalHandle condition = 0;
    std::vector<std::size_t> last = {};  // Its last node, if it has any.
  };

  std::vector<std::size_t> last() const { return levels_.back().last; }
  void add_decision(CUgraphConditionalHandle condition, CUdeviceptr flag, unsigned goes_on_at);
  void begin_body(CUgraphConditionalHandle condition, CUgraphConditionalNodeType type);
  CUgraphConditionalHandle make_condition() const;
  void add_node(CUgraphNodeParams& node, const std::vector<std::size_t>& after);
  void add_portable(const Entry& entry, const Grid& grid, const std::vector<std::size_t>& after,
                    std::span<const std::byte> arguments);
  void add_node(CUfunction function, const Grid& grid, const std::vector<std::size_t>& after,
                void** parameters);

  const Edges edges_;
  CUgraph graph_ = nullptr;
  std::vector<Level> levels_;  // The last takes the new nodes.
  CUgraphExec executable_ = nullptr;
  std::vector<CUgraphNode> nodes_;
};

}  // namespace tideline::benchmarks
