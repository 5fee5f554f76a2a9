#include "scheduler/regions/box_tree.h"

#include <bit>
#include <utility>

namespace tideline::scheduler {
namespace {

constexpr std::array kEdges = {&Box::right, &Box::left, &Box::bottom, &Box::top};

/// The rank of the highest bit in which two boxes differ. Bit `b` of edge `e` has rank `4 * b + e +
/// 1`.
unsigned rank_of_difference(const Box& a, const Box& b) {
  const std::array bits = {a.right ^ b.right, a.left ^ b.left, a.bottom ^ b.bottom, a.top ^ b.top};
  const auto bit = static_cast<unsigned>(std::bit_width(bits[0] | bits[1] | bits[2] | bits[3])) - 1;
  unsigned edge = 3;
  while (bits[edge] >> bit == 0) --edge;
  return 4 * bit + edge + 1;
}

/// Whether two boxes agree in all bits of a higher rank than `rank`.
bool agree_above(const Box& a, const Box& b, unsigned rank) {
  const auto high_bits = [&](unsigned edge) {
    return (a.*kEdges[edge] ^ b.*kEdges[edge]) >> (rank + 3 - edge) / 4;
  };
  return (high_bits(0) | high_bits(1) | high_bits(2) | high_bits(3)) == 0;
}

std::size_t bit_of_rank(const Box& box, unsigned rank) {
  return box.*kEdges[(rank - 1) % 4] >> (rank - 1) / 4 & 1;
}

Box box_around(const Box& a, const Box& b) {
  return {std::min(a.top, b.top), std::max(a.bottom, b.bottom), std::min(a.left, b.left),
          std::max(a.right, b.right)};
}

}  // namespace

BoxTree::Node*& BoxTree::link_to(const Node& node) {
  if (node.parent == nullptr) return root_;
  return node.parent->children[node.parent->children[0] == &node ? 0 : 1];
}

void BoxTree::insert(Leaf& leaf, const Box& box) noexcept {
  Node& added = leaf;
  added = {.box = box};
  leaf.fork_ = {};
  if (size_++ == 0) {
    root_ = &added;
    return;
  }
  // Each edge of a fork's box is the edge of a leaf under it, so the fork's box has the high bits
  // that all of those leaves share.
  Node* sibling = root_;
  while (agree_above(box, sibling->box, sibling->rank)) {
    sibling->box = box_around(sibling->box, box);
    sibling = sibling->children[bit_of_rank(box, sibling->rank)];
  }
  const unsigned rank = rank_of_difference(box, sibling->box);
  Node& fork = leaf.fork_;
  fork = {box_around(sibling->box, box), rank, {sibling, sibling}, sibling->parent};
  fork.children[bit_of_rank(box, rank)] = &added;
  link_to(*sibling) = &fork;
  sibling->parent = added.parent = &fork;
}

void BoxTree::erase(Leaf& leaf) noexcept {
  if (--size_ == 0) {
    root_ = nullptr;
    return;
  }
  const Node& erased = leaf;
  Node& freed = *erased.parent;
  Node& sibling = *freed.children[freed.children[0] == &erased ? 1 : 0];
  link_to(freed) = &sibling;
  sibling.parent = freed.parent;
  freed.rank = 0;
  for (Node* fork = sibling.parent; fork != nullptr; fork = fork->parent) {
    const Box tight = box_around(fork->children[0]->box, fork->children[1]->box);
    if (std::exchange(fork->box, tight) == tight) break;
  }
  // The leaf's embedded fork leaves the tree with it, so the freed fork takes that fork's place.
  if (leaf.fork_.rank == 0) return;
  link_to(leaf.fork_) = &freed;
  freed = leaf.fork_;
  for (Node* child : freed.children) child->parent = &freed;
}

}  // namespace tideline::scheduler
