#pragma once

#include <cstddef>
#include <initializer_list>

namespace twinstep::detail {

[[noreturn]] void throw_too_many_axes(std::size_t capacity);

/// A short list with no heap storage: graphs are built once per case, and are mostly such lists.
template <class T, std::size_t Capacity>
class InlineVector {
 public:
  using value_type = T;

  InlineVector() = default;
  InlineVector(std::initializer_list<T> items) {
    for (const T& item : items) push_back(item);
  }

  void push_back(const T& item) {
    if (size_ == Capacity) throw_too_many_axes(Capacity);
    items_[size_++] = item;
  }
  void pop_back() { --size_; }
  void clear() { size_ = 0; }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](std::size_t index) { return items_[index]; }
  const T& operator[](std::size_t index) const { return items_[index]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }

 private:
  T items_[Capacity] = {};
  unsigned size_ = 0;
};

}  // namespace twinstep::detail
