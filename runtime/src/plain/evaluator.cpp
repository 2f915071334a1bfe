#include "plain/evaluator.hpp"

#include "plain/products.hpp"

#include <algorithm>
#include <functional>

namespace twinstep::plain {
namespace {

using detail::View;

Strided elements(const Value& value) { return strided(value.view, value.number); }

Value fresh(Extents shape, DType dtype, cudaStream_t stream) {
  return {detail::with_memory(detail::make_root("a temporary", dtype, std::move(shape)), stream)};
}

Line line_along(const Value& value, int axis) {
  return {static_cast<unsigned>(value.view.shape[axis]), value.view.strides[axis]};
}

Strided line_starts(Value value, int axis) {
  value.view.shape[axis] = 1;
  return elements(value);
}

/// The start of the line of `table` that each element of a tensor of this shape refers to.
Strided table_starts(Value table, int axis, const Extents& shape) {
  table.view.shape = shape;
  table.view.strides[axis] = 0;
  return elements(table);
}

Value narrowed(Value value, const Node& node, std::int64_t length) {
  value.view.offset += peek(node.extent) * value.view.strides[node.axes[0]];
  value.view.shape[node.axes[0]] = length;
  return value;
}

std::optional<Value> compute_view(const Node& node, Value x, cudaStream_t stream) {
  const Extents shape = extents_of(node.shape);
  switch (node.op->primitive) {
    case Primitive::identity:
    case Primitive::reloaded:
    case Primitive::noiseless: return x;
    case Primitive::expand: return broadcast(std::move(x), shape);
    case Primitive::narrow: return narrowed(std::move(x), node, shape[node.axes[0]]);
    case Primitive::reshape:
      if (shape == x.view.shape) return x;
      if (!x.is_on_host() && !x.view.is_dense()) x = dense_copy(x, x.view.dtype(), stream);
      x.view.shape = shape;
      x.view.strides = row_major_strides(shape);
      return x;
    case Primitive::permute: {
      const Extents strides = x.view.strides;
      for (std::size_t axis = 0; axis < shape.size(); ++axis)
        x.view.strides[axis] = strides[node.axes[axis]];
      x.view.shape = shape;
      return x;
    }
    default: return {};
  }
}

void reduce_into(const Value& result, const Node& node, const Value& x, cudaStream_t stream) {
  Value starts = x;
  Value terms = x;
  for (int axis = 0; axis < std::ssize(x.view.shape); ++axis) {
    const bool reduced = std::count(node.axes.begin(), node.axes.end(), axis) > 0;
    (reduced ? starts : terms).view.shape[axis] = 1;
  }
  reduce(node.op->primitive, elements(result), elements(starts), elements(terms), stream);
}

/// Operands of one 16-bit dtype stay in it. Any others are multiplied as fp32.
void multiply_into(const Value& result, const Value& a, const Value& b, DType precision,
                   cudaStream_t stream) {
  const bool narrow = a.view.dtype() == b.view.dtype() && element_size(a.view.dtype()) == 2;
  const DType dtype = narrow ? a.view.dtype() : f32;
  const auto fitted = [&](const Value& x) {
    return x.view.dtype() == dtype && !x.is_on_host() && is_matrices(x.view)
               ? x
               : dense_copy(x, dtype, stream);
  };
  // Only a product with no terms is left for cuBLAS to refuse.
  if (!multiply(result.view, fitted(a).view, fitted(b).view, 0, 1, precision, stream))
    copy(elements(result), {}, stream);
}

bool is_elementwise(Primitive primitive) {
  return (primitive >= Primitive::negate && primitive <= Primitive::where) ||
         (primitive >= Primitive::add && primitive < Primitive::sum);
}

}  // namespace

Value on_host(double number, bool integer) {
  return {detail::make_root("a scalar", integer ? i32 : f32, {}), number};
}

Strided strided(const View& view, double number) {
  Strided result{view.storage->memory == nullptr ? nullptr : view.first(), number, view.dtype()};
  result.count = static_cast<unsigned>(element_count(view.shape));
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    const auto size = static_cast<unsigned>(view.shape[axis]);
    if (size == 1) continue;
    const bool joins =
        result.rank > 0 && result.strides[result.rank - 1] == view.strides[axis] * size;
    if (!joins) result.sizes[result.rank++] = 1;
    result.sizes[result.rank - 1] *= size;
    result.strides[result.rank - 1] = view.strides[axis];
  }
  return result;
}

Value broadcast(Value value, const Extents& shape) {
  View& view = value.view;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 1) view.strides[axis] = 0;
  }
  view.strides.insert(view.strides.begin(), shape.size() - view.shape.size(), 0);
  view.shape = shape;
  return value;
}

Value dense_copy(const Value& value, DType dtype, cudaStream_t stream) {
  Value result = fresh(value.view.shape, dtype, stream);
  result.view.storage->sources = value.view.storage->sources;
  copy(elements(result), elements(value), stream);
  return result;
}

Value compute(const Node& node, const std::vector<Value>& operands, DType precision,
              cudaStream_t stream) {
  const Primitive primitive = node.op->primitive;
  if (primitive == Primitive::constant) return on_host(node.number, node.integer);
  if (primitive == Primitive::size) return on_host(static_cast<double>(peek(node.extent)), true);
  const Extents shape = extents_of(node.shape);
  std::vector<Value> padded = operands;
  padded.resize(3, on_host(0, true));
  const Value& x = padded[0];
  if (std::optional<Value> view = compute_view(node, x, stream)) return std::move(*view);
  if (is_elementwise(primitive) &&
      std::all_of(padded.begin(), padded.end(), std::mem_fn(&Value::is_on_host)))
    return broadcast(
        on_host(elementwise_on_host(primitive, x.number, padded[1].number, padded[2].number),
                node.integer),
        shape);

  Value result = fresh(shape, node.integer ? i32 : f32, stream);
  const int axis = node.axes.empty() ? 0 : node.axes[0];
  if (result.view.span_bytes() == 0) return result;
  switch (primitive) {
    case Primitive::pad:
      copy(elements(result), {}, stream);
      copy(elements(narrowed(result, node, x.view.shape[axis])), elements(x), stream);
      break;
    case Primitive::gather:
      gather(elements(result), elements(padded[1]), table_starts(x, axis, shape),
             line_along(x, axis), stream);
      break;
    case Primitive::scatter_add:
      copy(elements(result), {}, stream);
      scatter_add(elements(x), elements(padded[1]), table_starts(result, axis, x.view.shape),
                  line_along(result, axis), stream);
      break;
    case Primitive::sum:
    case Primitive::amax: reduce_into(result, node, x, stream); break;
    case Primitive::cumsum:
    case Primitive::top:
      (primitive == Primitive::top ? top : cumsum)(line_starts(result, axis),
                                                   line_along(result, axis), line_starts(x, axis),
                                                   line_along(x, axis), stream);
      break;
    case Primitive::matmul: multiply_into(result, x, padded[1], precision, stream); break;
    default:
      elementwise(primitive, elements(result), elements(broadcast(x, shape)),
                  elements(broadcast(padded[1], shape)), elements(broadcast(padded[2], shape)),
                  stream);
  }
  return result;
}

}  // namespace twinstep::plain
