// Joining, splitting, padding and repeating. All are views and selections, so they are exact.
#include <core/builder.hpp>

namespace twinstep {

Tensor cat(const std::vector<Tensor>& parts, int axis, detail::SourceLine line) {
  const OpCall call("cat", line);
  if (parts.empty()) call.fail("there is nothing to join");
  const Tensor first = parts.front();
  const int at = call.axis(axis, first.dim());
  Dim total = first.size(at);
  for (auto part = parts.begin() + 1; part != parts.end(); ++part) {
    if (part->dim() != first.dim() ||
        !same_shape(with_size(part->shape(), at, first.size(at)), first.shape())) {
      call.fail(text("{} and {} may differ only on axis {}", describe(first.shape()),
                     describe(part->shape()), axis));
    }
    total = total + part->size(at);
  }
  const Tensor index = along_axis(arange(total), at, first.dim());
  Tensor joined = padded(first, at, 0, total);
  Dim start = first.size(at);
  for (auto part = parts.begin() + 1; part != parts.end(); start = start + (part++)->size(at)) {
    const Tensor placed = padded(*part, at, start, total);
    joined = where(index < start, joined, placed);
  }
  return joined;
}

Tensor stack(const std::vector<Tensor>& parts, int axis, detail::SourceLine line) {
  const OpCall call("stack", line);
  std::vector<Tensor> widened;
  widened.reserve(parts.size());
  for (const Tensor part : parts) widened.push_back(part.unsqueeze(axis));
  return cat(widened, axis);
}

std::vector<Tensor> split(Operand x, const std::vector<Dim>& sizes, int axis) {
  const OpCall call("split", x);
  std::int64_t total = 0;
  for (const Dim size : sizes) total += peek(size);
  if (total != peek(x.size(call.axis(axis, x.dim())))) {
    call.fail(
        text("x is {}, but the parts of axis {} add up to {}", describe(x.shape()), axis, total));
  }
  std::vector<Tensor> parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    parts.push_back(x.narrow(axis, start, size));
    start = start + size;
  }
  return parts;
}

std::vector<Tensor> chunk(Operand x, int chunks, int axis) {
  const OpCall call("chunk", x);
  if (chunks < 1) call.fail(text("it cannot make {} chunks", chunks));
  Dim left = x.size(call.axis(axis, x.dim()));
  if (left % chunks == 0) return split(x, std::vector(chunks, left / chunks), axis);
  const Dim each = (left + chunks - 1) / chunks;
  std::vector<Dim> sizes;
  for (; left > each; left = left - each) sizes.push_back(each);
  sizes.push_back(left);
  return split(x, sizes, axis);
}

Tensor pad(Operand x, const std::vector<Dim>& amounts, Operand value) {
  const OpCall call("pad", x);
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * x.dim()) {
    call.fail(text("x is {}, so it takes up to {} of amounts, and not {}", describe(x.shape()),
                   counted(x.dim(), "pair"), counted(std::ssize(amounts), "amount")));
  }
  const bool with_zeros =
      node(value).op->primitive == Primitive::constant && node(value).number == 0;
  Tensor result = x;
  for (std::size_t pair = 0; pair < amounts.size(); pair += 2) {
    const int axis = x.dim() - 1 - static_cast<int>(pair / 2);
    const Dim before = amounts[pair];
    if (peek(before) < 0 || peek(amounts[pair + 1]) < 0)
      call.fail("an amount is negative; cut with narrow()");
    const Dim end = before + x.size(axis);
    result = padded(result, axis, before, end + amounts[pair + 1]);
    if (with_zeros) continue;
    const Tensor index = along_axis(arange(result.size(axis)), axis, x.dim());
    result = where((index >= before) & (index < end), result, value);
  }
  return result;
}

Tensor flip(Operand x, int axis) {
  const OpCall call("flip", x);
  const Dim size = x.size(call.axis(axis, x.dim()));
  return index_select(x, axis, (size - 1) - arange(size));
}

Tensor repeat_interleave(Operand x, Dim repeats, int axis) {
  const OpCall call("repeat_interleave", x);
  const int at = call.axis(axis, x.dim());
  const Tensor widened = x.unsqueeze(at + 1);
  return widened.expand(with_size(widened.shape(), at + 1, repeats)).flatten(at, at + 1);
}

}  // namespace twinstep
