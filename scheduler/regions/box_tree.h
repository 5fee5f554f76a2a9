#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>

namespace tideline::scheduler {

/// The rows `[top, bottom)` and columns `[left, right)` of a matrix.
struct Box {
  std::size_t top, bottom, left, right;

  friend auto operator<=>(const Box&, const Box&) = default;
};

constexpr bool overlap(const Box& a, const Box& b) {
  return a.top < b.bottom && b.top < a.bottom && a.left < b.right && b.left < a.right;
}

/// The boxes must overlap.
constexpr Box intersection(const Box& a, const Box& b) {
  return {std::max(a.top, b.top), std::min(a.bottom, b.bottom), std::max(a.left, b.left),
          std::min(a.right, b.right)};
}

/// A spatial index of distinct boxes, whose edges are below 2^63.
///
/// It is a radix tree over the interleaved bits of a box's four edges, and each fork stores the
/// bounding box of its subtree. So boxes of similar shape and position share a branch, however long
/// and thin they are, and no order of changes can unbalance the tree. A search visits about log n
/// boxes beside its results, or the square root of n if it crosses a field of small boxes.
///
/// The tree owns nothing and never allocates, because each leaf embeds one fork. Not thread-safe.
class BoxTree {
  struct Node {
    Box box = {};
    // The rank of the bit that separates the children. 0 in a leaf and in an unused fork.
    unsigned rank = 0;
    std::array<Node*, 2> children = {};
    Node* parent = nullptr;
  };

 public:
  class Leaf : Node {
   public:
    Leaf() = default;
    Leaf(const Leaf&) = delete;
    Leaf& operator=(const Leaf&) = delete;

    const Box& box() const { return Node::box; }

   private:
    friend BoxTree;
    Node fork_;  // If the fork is in use, it is an ancestor of this leaf.
  };

  BoxTree() = default;
  BoxTree(const BoxTree&) = delete;
  BoxTree& operator=(const BoxTree&) = delete;

  std::size_t size() const { return size_; }

  void insert(Leaf& leaf, const Box& box) noexcept;
  void erase(Leaf& leaf) noexcept;

  /// Calls `predicate(leaf)` for the leaves that overlap `box` until a call returns true, and
  /// returns whether one did. The order depends only on the boxes.
  template <class Predicate>
  bool any_of(const Box& box, Predicate predicate) const {
    return root_ != nullptr && overlap(root_->box, box) && any_under(root_, box, predicate);
  }

  /// Removes all leaves, and calls `dispose(leaf)` for each, which may destroy the leaf.
  template <class Dispose>
  void clear(Dispose dispose) noexcept {
    if (root_ != nullptr) clear_under(*root_, dispose);
    root_ = nullptr;
    size_ = 0;
  }

 private:
  template <class Predicate>
  static bool any_under(Node* node, const Box& box, Predicate& predicate) {
    while (node->rank != 0) {
      const auto [low, high] = node->children;
      const bool meets_low = overlap(low->box, box);
      const bool meets_high = overlap(high->box, box);
      if (!meets_low && !meets_high) return false;
      if (meets_low && meets_high && any_under(low, box, predicate)) return true;
      node = meets_high ? high : low;
    }
    return predicate(static_cast<Leaf&>(*node));
  }

  template <class Dispose>
  static void clear_under(Node& node, Dispose& dispose) {
    if (node.rank == 0) return dispose(static_cast<Leaf&>(node));
    // Copied, because disposing of a leaf may destroy this fork.
    const std::array<Node*, 2> children = node.children;
    for (Node* child : children) clear_under(*child, dispose);
  }

  Node*& link_to(const Node& node);

  Node* root_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace tideline::scheduler
