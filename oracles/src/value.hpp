// Strided fp64 tensors, on buffers that are used again while they are still in the cache.
#pragma once

#include <core/graph.hpp>

#include <utility>

namespace twinstep {

/// Shared ownership of uninitialised doubles, within one thread.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::int64_t count);
  Buffer(const Buffer& other) : header_(other.header_) {
    if (header_ != nullptr) ++header_->owners;
  }
  Buffer(Buffer&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Buffer() {
    if (header_ != nullptr && --header_->owners == 0) recycle(header_);
  }

  bool is_shared() const { return header_->owners > 1; }
  double* data() const { return reinterpret_cast<double*>(header_ + 1); }

 private:
  struct alignas(64) Header {
    int owners;
    int size_class;
    Header* next_free;
  };
  struct Pool;
  static Pool& pool();
  static void recycle(Header* header);

  Header* header_ = nullptr;
};

struct Value {
  Buffer buffer;
  double* data = nullptr;
  int rank = 0;
  /// Both fit, since no tensor has more than 2^28 elements.
  std::int32_t sizes[max_rank] = {};
  std::int32_t strides[max_rank] = {};

  std::int64_t count() const {
    std::int64_t elements = 1;
    for (int axis = 0; axis < rank; ++axis) elements *= sizes[axis];
    return elements;
  }

  bool is_dense() const {
    std::int64_t expected = 1;
    for (int axis = rank - 1; axis >= 0; expected *= sizes[axis--]) {
      if (sizes[axis] != 1 && strides[axis] != expected) return false;
    }
    return true;
  }
};

/// Gives a value this shape, row-major, on the data that it has.
void set_dense_shape(Value& value, const Shape& shape);
Value allocate(const Shape& shape);
Value allocate_like(const Value& other);
Value load(const Array& array);

/// The value itself if it is row-major, and otherwise a copy that is.
Value dense(const Value& value);
void copy_into(const Value& from, const Value& to);

/// A view with the sizes of `like`.
Value broadcast(const Value& value, const Value& like);
/// A view in which each broadcast axis has size 1.
Value compact(const Value& value);

/// Calls `visit(offsets)` for each index over the first `axes` axes, in row-major order, with the
/// offset of that index in each of the values.
template <std::size_t Count, class Visitor>
void for_each_index(const Value* const (&values)[Count], int axes, Visitor visit) {
  std::int64_t offsets[Count] = {};
  std::int32_t index[max_rank] = {};
  for (;;) {
    visit(offsets);
    int axis = axes - 1;
    for (; axis >= 0; --axis) {
      const bool wraps = ++index[axis] == values[0]->sizes[axis];
      const std::int64_t steps = wraps ? 1 - index[axis] : 1;
      for (std::size_t i = 0; i < Count; ++i) offsets[i] += steps * values[i]->strides[axis];
      if (!wraps) break;
      index[axis] = 0;
    }
    if (axis < 0) return;
  }
}

/// Merges the axes that are contiguous in all of these equally shaped views, and drops those of
/// size 1. At least two axes remain.
void merge_axes(std::span<Value> views);

}  // namespace twinstep
