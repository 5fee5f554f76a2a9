#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

namespace tideline {

/// A vector that stores its first `N` elements inline. Its overhead is one word, against up to
/// three in Boost and Abseil, which matters because every task and tracked region has several.
template <class T, std::uint32_t N, class Allocator = std::allocator<T>>
class SmallVector {
 public:
  SmallVector() noexcept {}
  // Delegating makes the destructor run if copying an element throws.
  SmallVector(const SmallVector& other) : SmallVector() {
    for (const T& item : other) push_back(item);
  }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(SmallVector other) noexcept {
    reset();
    take(other);
    return *this;
  }
  ~SmallVector() { reset(); }

  std::size_t size() const { return size_; }
  std::size_t capacity() const { return capacity_; }
  bool empty() const { return size_ == 0; }
  T* data() { return capacity_ == N ? inline_ : heap_; }
  const T* data() const { return capacity_ == N ? inline_ : heap_; }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](std::size_t index) { return data()[index]; }
  const T& operator[](std::size_t index) const { return data()[index]; }
  T& back() { return data()[size_ - 1]; }

  void push_back(T item) {
    if (size_ == capacity_) [[unlikely]]
      move_to_heap(2 * capacity());
    std::construct_at(end(), std::move(item));
    ++size_;
  }

  /// Builds the element in place, which saves a copy through the stack. The arguments must not
  /// refer to elements of this vector.
  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    if (size_ == capacity_) [[unlikely]]
      move_to_heap(2 * capacity());
    T* const item = new (end()) T{std::forward<Arguments>(arguments)...};
    ++size_;
    return *item;
  }

  void reserve(std::size_t capacity) {
    if (capacity > capacity_) move_to_heap(capacity);
  }

  /// Keeps the first `size` elements.
  void truncate(std::size_t size) {
    std::destroy(begin() + size, end());
    size_ = static_cast<std::uint32_t>(size);
  }

  template <class Predicate>
  void erase_if(Predicate unwanted) {
    truncate(std::remove_if(begin(), end(), unwanted) - begin());
  }

  /// Drops the elements, and the heap block if there is one.
  void reset() noexcept {
    truncate(0);
    if (capacity_ != N) Allocator().deallocate(heap_, capacity_);
    capacity_ = N;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  /// Not inlined, so that its callers stay small enough to be inlined.
  [[gnu::noinline]] void move_to_heap(std::size_t capacity) {
    T* heap = Allocator().allocate(capacity);
    const std::uint32_t size = size_;
    std::uninitialized_move(begin(), end(), heap);
    reset();
    heap_ = heap;
    size_ = size;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }

  /// Moves the elements of `other` into this vector, which must have been reset.
  void take(SmallVector& other) noexcept {
    if (other.capacity_ == N) {
      std::uninitialized_move(other.begin(), other.end(), inline_);
      size_ = other.size_;
      other.truncate(0);
    } else {
      heap_ = other.heap_;
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, N);
    }
  }

  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = N;
  union {
    T* heap_ = nullptr;
    T inline_[N];
  };
};

}  // namespace tideline
