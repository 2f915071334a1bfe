#include "value.hpp"

#include <algorithm>
#include <bit>
#include <new>

namespace twinstep {

/// Free buffers, by the power of two that they hold.
struct Buffer::Pool {
  Header* free[32] = {};

  ~Pool() {
    for (Header* header : free) {
      while (header != nullptr) {
        ::operator delete (std::exchange(header, header->next_free),
                           std::align_val_t{alignof(Header)});
      }
    }
  }
};

Buffer::Pool& Buffer::pool() {
  thread_local Pool only;
  return only;
}

Buffer::Buffer(std::int64_t count) {
  const int size_class = static_cast<int>(
      std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(count, 1) - 1) | 7));
  Header*& free = pool().free[size_class];
  if (free != nullptr) {
    header_ = std::exchange(free, free->next_free);
  } else {
    header_ = static_cast<Header*>(::operator new (sizeof(Header) + (sizeof(double) << size_class),
                                                   std::align_val_t{alignof(Header)}));
  }
  *header_ = {1, size_class, nullptr};
}

void Buffer::recycle(Header* header) {
  header->next_free = std::exchange(pool().free[header->size_class], header);
}

namespace {

std::int32_t set_dense_strides(Value& value) {
  std::int32_t stride = 1;
  for (int axis = value.rank - 1; axis >= 0; stride *= value.sizes[axis--]) {
    value.strides[axis] = stride;
  }
  return stride;
}

void give_buffer(Value& value) {
  value.buffer = Buffer(set_dense_strides(value));
  value.data = value.buffer.data();
}

void set_sizes(Value& value, const Shape& shape) {
  value.rank = static_cast<int>(shape.size());
  std::transform(shape.begin(), shape.end(), value.sizes, peek);
}

}  // namespace

void set_dense_shape(Value& value, const Shape& shape) {
  set_sizes(value, shape);
  set_dense_strides(value);
}

Value allocate(const Shape& shape) {
  Value value;
  set_sizes(value, shape);
  give_buffer(value);
  return value;
}

Value allocate_like(const Value& other) {
  Value value;
  value.rank = other.rank;
  std::copy_n(other.sizes, max_rank, value.sizes);
  give_buffer(value);
  return value;
}

Value load(const Array& array) {
  Value value;
  value.rank = static_cast<int>(array.shape.size());
  std::copy(array.shape.begin(), array.shape.end(), value.sizes);
  give_buffer(value);
  to_doubles(array, value.data);
  return value;
}

void merge_axes(std::span<Value> views) {
  const int rank = views[0].rank;
  int merged = 0;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int32_t size = views[0].sizes[axis];
    if (size == 1) continue;
    const bool joins =
        merged > 0 && std::all_of(views.begin(), views.end(), [&](const Value& view) {
          return view.strides[merged - 1] == std::int64_t{view.strides[axis]} * size;
        });
    if (!joins) ++merged;
    for (Value& view : views) {
      view.sizes[merged - 1] = joins ? view.sizes[merged - 1] * size : size;
      view.strides[merged - 1] = view.strides[axis];
    }
  }
  for (Value& view : views) {
    for (view.rank = merged; view.rank < 2; ++view.rank) {
      view.sizes[1] = view.rank == 0 ? 1 : view.sizes[0];
      view.strides[1] = view.rank == 0 ? 0 : view.strides[0];
      view.sizes[0] = 1;
      view.strides[0] = 0;
    }
  }
}

void copy_into(const Value& from, const Value& to) {
  if (from.count() == 0) return;
  Value views[] = {from, to};
  merge_axes(views);
  const int last = views[0].rank - 1;
  const std::int64_t length = views[0].sizes[last];
  const std::int64_t in_step = views[0].strides[last];
  const std::int64_t out_step = views[1].strides[last];
  for_each_index({&views[0], &views[1]}, last, [&](const std::int64_t* offsets) {
    const double* in = from.data + offsets[0];
    double* out = to.data + offsets[1];
    if (in_step == 1 && out_step == 1) {
      std::copy_n(in, length, out);
    } else {
      for (std::int64_t i = 0; i < length; ++i) out[i * out_step] = in[i * in_step];
    }
  });
}

Value dense(const Value& value) {
  if (value.is_dense()) return value;
  Value copy = allocate_like(value);
  copy_into(value, copy);
  return copy;
}

Value broadcast(const Value& value, const Value& like) {
  Value view{value.buffer, value.data, like.rank};
  const int added = like.rank - value.rank;
  for (int axis = 0; axis < like.rank; ++axis) {
    view.sizes[axis] = like.sizes[axis];
    if (axis >= added && value.sizes[axis - added] != 1) {
      view.strides[axis] = value.strides[axis - added];
    }
  }
  return view;
}

Value compact(const Value& value) {
  Value view = value;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.strides[axis] == 0) view.sizes[axis] = std::min(view.sizes[axis], 1);
  }
  return view;
}

}  // namespace twinstep
