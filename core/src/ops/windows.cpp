// Convolution and pooling. Each gathers its windows, and then multiplies or reduces them.
#include <core/builder.hpp>

#include <cmath>

namespace twinstep {
namespace {

using Settings = detail::WindowSettings;

Dim on_axis(const OpCall& call, std::string_view name, const Shape& sizes, int axis, int axes,
            std::int64_t least) {
  const Dim size = sizes[sizes.size() == 1 ? 0 : axis];
  if ((sizes.size() != 1 && std::ssize(sizes) != axes) || peek(size) < least) {
    call.fail(text("{} is {}; it needs one size, or one for each of {} axes, from {} up", name,
                   describe(sizes), axes, least));
  }
  return size;
}

/// From [N, C, sizes...] to [N, C, positions..., the elements of a window].
Tensor windows(const OpCall& call, Tensor x, int axes, const Shape& kernel,
               const Settings& settings, const Shape& default_stride, double fill) {
  if (x.dim() != axes + 2)
    call.fail(text("x is {}, and needs {} axes: the batch, the channels and the rest",
                   describe(x.shape()), axes + 2));
  const Shape given = x.shape();
  Axes order{0, 1};
  for (int axis = 0; axis < axes; ++axis) {
    const int at = 2 + 2 * axis;
    const Dim size = on_axis(call, "the kernel", kernel, axis, axes, 1);
    const Dim stride = on_axis(
        call, "stride", settings.stride.empty() ? default_stride : settings.stride, axis, axes, 1);
    const Dim padding = on_axis(call, "padding", settings.padding, axis, axes, 0);
    const Dim dilation = on_axis(call, "dilation", settings.dilation, axis, axes, 1);
    const Dim room = x.size(at) + 2 * padding - dilation * (size - 1) - 1;
    if (peek(room) < 0) {
      call.fail(text("x is {}, which with its padding is smaller than the kernel, {}",
                     describe(given), describe(kernel)));
    }
    const Tensor starts = arange(room / stride + 1).unsqueeze(1) * stride;
    const Tensor index = starts + arange(size) * dilation;
    std::vector<Dim> amounts(2 * static_cast<std::size_t>(x.dim() - at - 1), 0);
    amounts.insert(amounts.end(), 2, padding);
    x = index_select(pad(x, amounts, fill), at, index.flatten()).unsqueeze(at + 1);
    x = x.reshape(with_size(with_size(x.shape(), at, index.size(0)), at + 1, size));
    order.push_back(at);
  }
  for (int axis = 0; axis < axes; ++axis) order.push_back(3 + 2 * axis);
  return x.permute(order).flatten(2 + axes);
}

Tensor convolve(std::string_view name, int axes, const Operand& x, Tensor weight, Tensor bias,
                const Settings& settings) {
  const OpCall call(name, x);
  const Dim groups = settings.groups;
  if (x.dim() != axes + 2 || weight.dim() != x.dim() || peek(groups) < 1 ||
      peek(weight.size(1)) * peek(groups) != peek(x.size(1)) ||
      peek(weight.size(0)) % peek(groups) != 0) {
    call.fail(text(
        "x is {} but weight is {}, in {}; both need {} axes, and weight must be [out, channels / "
        "groups, ...] with out a multiple of groups",
        describe(x.shape()), describe(weight.shape()), counted(peek(groups), "group"), axes + 2));
  }
  Shape kernel;
  for (int axis = 0; axis < axes; ++axis) kernel.push_back(weight.size(2 + axis));
  const Tensor all = windows(call, x, axes, kernel, settings, {1}, 0);
  Shape result = with_size(all.shape(), 1, weight.size(0));
  result.pop_back();

  // One tall product for each group, so that the weight's gradient is one long sum.
  const Tensor listed = all.flatten(2, -2);
  const Dim batch = x.size(0);
  const Dim positions = listed.size(2);
  const Dim outputs = weight.size(0) / groups;
  const Dim terms = weight.size(1) * listed.size(3);
  const Tensor rows = listed.reshape({batch, groups, weight.size(1), positions, listed.size(3)})
                          .permute({1, 0, 3, 2, 4})
                          .reshape({groups, batch * positions, terms});
  const Tensor product = matmul(rows, weight.reshape({groups, outputs, terms}).transpose(1, 2))
                             .reshape({groups, batch, positions, outputs})
                             .permute({1, 0, 3, 2})
                             .reshape(result);
  if (!bias.defined()) return product;
  if (!same_shape(bias.shape(), {weight.size(0)})) {
    call.fail(text("weight is {} but bias is {}; bias needs one element for each output channel",
                   describe(weight.shape()), describe(bias.shape())));
  }
  return product + along_axis(bias, 1, product.dim());
}

enum class Pooling { largest, mean };

Tensor pool(std::string_view name, int axes, Pooling pooling, const Operand& x, const Shape& kernel,
            const Settings& settings) {
  const OpCall call(name, x);
  if (peek(settings.groups) != 1) call.fail("a pooling has no groups");
  if (pooling == Pooling::mean)
    return mean(windows(call, x, axes, kernel, settings, kernel, 0), -1);
  return max(windows(call, x, axes, kernel, settings, kernel, -HUGE_VAL), -1).values;
}

}  // namespace

Tensor conv1d(Operand x, Operand weight, Tensor bias, const WindowOptions& options) {
  return convolve("conv1d", 1, x, weight, bias, options.settings());
}

Tensor conv2d(Operand x, Operand weight, Tensor bias, const WindowOptions& options) {
  return convolve("conv2d", 2, x, weight, bias, options.settings());
}

Tensor max_pool1d(Operand x, const Shape& kernel_size, const WindowOptions& options) {
  return pool("max_pool1d", 1, Pooling::largest, x, kernel_size, options.settings());
}

Tensor max_pool2d(Operand x, const Shape& kernel_size, const WindowOptions& options) {
  return pool("max_pool2d", 2, Pooling::largest, x, kernel_size, options.settings());
}

Tensor avg_pool1d(Operand x, const Shape& kernel_size, const WindowOptions& options) {
  return pool("avg_pool1d", 1, Pooling::mean, x, kernel_size, options.settings());
}

Tensor avg_pool2d(Operand x, const Shape& kernel_size, const WindowOptions& options) {
  return pool("avg_pool2d", 2, Pooling::mean, x, kernel_size, options.settings());
}

}  // namespace twinstep
