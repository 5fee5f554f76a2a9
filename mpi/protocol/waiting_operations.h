#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

#include "mpi/protocol/operation.h"
#include "mpi/protocol/range.h"

namespace tideline::mpi::detail {

/// Operations that wait for other ranks.
class WaitingOperations {
 public:
  bool empty() const { return operations_.empty(); }

  void add(const OperationRef& operation) {
    operations_.emplace(Key(operation->channel().index(), operation->number), operation);
  }

  /// These two return null if no such operation waits.
  Operation* find(Channel channel, std::uint64_t number) const {
    const auto entry = operations_.find({channel.index(), number});
    return entry != operations_.end() ? entry->second.get() : nullptr;
  }
  OperationRef take(Channel channel, std::uint64_t number) {
    auto node = operations_.extract({channel.index(), number});
    return node ? std::move(node.mapped()) : nullptr;
  }

  void fail(Channel channel, Range numbers, const CauseRef& cause) {
    auto entry = operations_.lower_bound({channel.index(), numbers.lower()});
    const auto end = operations_.lower_bound({channel.index(), numbers.upper()});
    for (; entry != end; entry = operations_.erase(entry)) entry->second->fail(cause);
  }

  /// Cancels the operations whose tasks were asked to stop, and first calls `withdraw` on each.
  template <class Withdraw>
  void honour_cancellations(Withdraw withdraw) {
    std::erase_if(operations_, [&](const auto& entry) {
      Operation& operation = *entry.second;
      if (!operation.completion.cancel_requested()) return false;
      withdraw(std::as_const(operation));
      operation.completion.cancel();
      return true;
    });
  }

 private:
  using Key = std::pair<std::size_t, std::uint64_t>;

  std::map<Key, OperationRef> operations_;
};

}  // namespace tideline::mpi::detail
