// The geometry of DeviceTensor, which is the same whether a call runs or is captured.
#include <core/errors.hpp>
#include <core/text.hpp>

#include "backend.hpp"

#include <algorithm>
#include <numeric>

namespace twinstep {

using detail::View;

namespace {

[[noreturn]] void refuse(std::string_view method, const std::string& problem,
                         detail::SourceLine line) {
  throw UsageError(text("{}: {} ({}:{})", method, problem, file_name(line.file), line.line));
}

int resolve(std::string_view method, const DeviceTensor& tensor, int axis,
            detail::SourceLine line) {
  if (axis >= -tensor.dim() && axis < tensor.dim()) return axis < 0 ? axis + tensor.dim() : axis;
  refuse(method,
         text("{} is {}, and has no axis {}", View::of(tensor).storage->name,
              describe(tensor.shape()), axis),
         line);
}

/// Each run of axes that is contiguous can be split in any way, and no new axis may span two runs.
std::optional<Extents> strides_after_reshape(const View& view, const Extents& shape) {
  if (view.is_dense()) return row_major_strides(shape);
  Extents strides(shape.size());
  std::size_t old_axis = view.shape.size();
  std::int64_t left = 1;  // What the present run still has to give.
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (left % shape[axis] != 0) {
      if (view.shape[--old_axis] == 1) continue;
      if (left == 1) stride = view.strides[old_axis];
      if (view.strides[old_axis] != stride * left) return {};
      left *= view.shape[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return strides;
}

void list_offsets(const View& view, std::size_t axis, std::int64_t offset, Extents& offsets) {
  if (axis == view.shape.size()) return offsets.push_back(offset);
  for (std::int64_t index = 0; index < view.shape[axis]; ++index)
    list_offsets(view, axis + 1, offset + index * view.strides[axis], offsets);
}

}  // namespace

const View& View::of(const DeviceTensor& tensor) {
  if (!tensor.defined()) throw UsageError("a DeviceTensor was never assigned");
  return *tensor.view_;
}

DeviceTensor View::handle(View view) {
  DeviceTensor tensor;
  tensor.view_ = std::make_shared<const View>(std::move(view));
  return tensor;
}

View View::derive(const DeviceTensor& from, Step step) {
  const View& parent = of(from);
  return {parent.storage, parent.shape, parent.strides, parent.offset, step, from.view_};
}

char* View::first() const {
  return static_cast<char*>(storage->memory.get()) + offset * element_size(dtype());
}

std::size_t View::span_bytes() const {
  return element_count(shape) == 0 ? 0
                                   : (furthest_offset(shape, strides) + 1) * element_size(dtype());
}

bool View::is_dense() const {
  std::int64_t dense = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; dense *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != dense) return element_count(shape) == 0;
  }
  return true;
}

bool View::same_as(const View& other) const {
  if (storage != other.storage || offset != other.offset || shape != other.shape) return false;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

bool View::overlaps(const View& other) const {
  if (storage != other.storage || span_bytes() == 0 || other.span_bytes() == 0 ||
      offset > other.offset + furthest_offset(other.shape, other.strides) ||
      other.offset > offset + furthest_offset(shape, strides))
    return false;
  if (offset == other.offset) return true;
  Extents own;
  Extents others;
  list_offsets(*this, 0, offset, own);
  list_offsets(other, 0, other.offset, others);
  std::sort(own.begin(), own.end());
  return std::any_of(others.begin(), others.end(), [&](std::int64_t each) {
    return std::binary_search(own.begin(), own.end(), each);
  });
}

View detail::make_root(std::string name, DType dtype, Extents shape) {
  if (shape.size() > max_rank ||
      std::any_of(shape.begin(), shape.end(), [](std::int64_t size) { return size < 0; }))
    throw UsageError(text("{} cannot have the shape {}", name, describe(shape)));
  Extents strides = row_major_strides(shape);
  return {std::make_shared<Storage>(Storage{std::move(name), storage_of(dtype), {}, {}}),
          std::move(shape), std::move(strides)};
}

Shape detail::shape_from(const Extents& extents) {
  Shape shape;
  for (const std::int64_t size : extents) shape.push_back(size);
  return shape;
}

DeviceTensor DeviceTensor::wrap(const void* first, DType dtype, Sizes shape, Sizes strides) {
  View view = detail::make_root("a wrapped tensor", dtype, std::move(shape));
  view.storage->memory = {std::shared_ptr<void>(), const_cast<void*>(first)};
  if (strides.empty()) return View::handle(std::move(view));
  if (strides.size() != view.shape.size() || *std::min_element(strides.begin(), strides.end()) < 0)
    throw UsageError(
        text("a tensor of {} cannot have the strides {}", describe(view.shape), describe(strides)));
  view.strides = std::move(strides);
  return View::handle(std::move(view));
}

DType DeviceTensor::dtype() const { return View::of(*this).dtype(); }
const Extents& DeviceTensor::shape() const { return View::of(*this).shape; }
const Extents& DeviceTensor::strides() const { return View::of(*this).strides; }
std::int64_t DeviceTensor::numel() const { return element_count(shape()); }

std::int64_t DeviceTensor::size(int axis, Line line) const {
  return shape()[resolve("size", *this, axis, line)];
}

void* DeviceTensor::data(Line line) const {
  if (detail::Backend::is_active())
    refuse("data", "a composed call has no addresses; put this code in a TWINSTEP_KERNEL", line);
  return View::of(*this).first();
}

DeviceTensor DeviceTensor::view(Sizes wanted, Line line) const {
  View result = View::derive(*this, View::Step::reshape);
  result.shape = wanted;
  const auto inferred = std::find(result.shape.begin(), result.shape.end(), -1);
  if (inferred != result.shape.end() && element_count(wanted) < 0)
    *inferred = numel() / -element_count(wanted);
  const bool fills = element_count(result.shape) == numel() && wanted.size() <= max_rank &&
                     std::all_of(result.shape.begin(), result.shape.end(),
                                 [](std::int64_t size) { return size >= 0; });
  const auto strides = fills ? strides_after_reshape(View::of(*this), result.shape) : std::nullopt;
  if (!strides) {
    refuse("view",
           text("{} is {}{}, and cannot be seen as {}", result.storage->name, describe(shape()),
                fills ? " with the strides " + describe(result.strides) : "", describe(wanted)),
           line);
  }
  result.strides = *strides;
  return View::handle(std::move(result));
}

DeviceTensor DeviceTensor::permute(const std::vector<int>& order, Line line) const {
  View result = View::derive(*this, View::Step::permute);
  for (const int axis : order) result.axes.push_back(resolve("permute", *this, axis, line));
  const Axes every = all_axes(shape().size());
  if (!std::is_permutation(result.axes.begin(), result.axes.end(), every.begin(), every.end())) {
    refuse("permute",
           text("{} must name each axis of {} once", describe(Extents(order.begin(), order.end())),
                describe(shape())),
           line);
  }
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    result.shape[axis] = shape()[result.axes[axis]];
    result.strides[axis] = strides()[result.axes[axis]];
  }
  return View::handle(std::move(result));
}

DeviceTensor DeviceTensor::transpose(int first, int second, Line line) const {
  std::vector<int> order(dim());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[resolve("transpose", *this, first, line)],
            order[resolve("transpose", *this, second, line)]);
  return permute(order, line);
}

DeviceTensor DeviceTensor::narrow(int axis, std::int64_t start, std::int64_t length,
                                  Line line) const {
  View result = View::derive(*this, View::Step::narrow);
  const int at = resolve("narrow", *this, axis, line);
  result.axes = {at};
  result.start = start < 0 ? start + shape()[at] : start;
  if (result.start < 0 || length < 0 || result.start + length > shape()[at]) {
    refuse("narrow",
           text("{} from index {} do not fit on axis {} of {}", counted(length, "element"), start,
                axis, describe(shape())),
           line);
  }
  if (length == shape()[at]) return *this;
  result.shape[at] = length;
  result.offset += result.start * result.strides[at];
  return View::handle(std::move(result));
}

DeviceTensor DeviceTensor::select(int axis, std::int64_t index, Line line) const {
  Sizes rest = shape();
  rest.erase(rest.begin() + resolve("select", *this, axis, line));
  return narrow(axis, index, 1, line).view(std::move(rest), line);
}

}  // namespace twinstep
