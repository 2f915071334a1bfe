#include <core/layout.hpp>

#include <algorithm>

namespace twinstep {

Extents row_major_strides(const Extents& shape) {
  Extents strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

std::int64_t furthest_offset(const Extents& shape, const Extents& strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    offset += (shape[axis] - 1) * strides[axis];
  return offset;
}

bool is_broadcast(const Extents& shape, const Extents& strides) {
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] == 0 && shape[axis] > 1) return true;
  }
  return false;
}

void level_broadcast(Array& array, const Extents& strides) {
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] != 0 || array.shape[axis] <= 1) continue;
    array = concatenate(std::vector(array.shape[axis], slice(array, axis, 0, 1)), axis);
  }
}

}  // namespace twinstep
