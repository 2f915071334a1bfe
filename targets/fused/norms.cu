// Layer norm and RMS norm, each fused with the residual addition before it. With n = (x - mean)
// rstd:
//   y = n weight + bias
//   d_x = (g - mean(g) - n mean(g n)) rstd + d_residual, where g = d_y weight.
// RMS norm is the same with no mean and no bias.
#include "fused/launching.cuh"

namespace fused {
namespace {

Tensor declare_rows(Reference& r) {
  const Dim rows = r.dim("R", 1, 128);
  return r.requires_grad(r.input("x", {rows, r.dim("C", 8, 512)}));
}

void declare_norm(Reference& r, Tensor x, bool centered) {
  const Shape width{x.size(1)};
  const Tensor eps = r.hyper("eps", 1e-5, {1e-6, 1e-2});
  const Tensor weight = r.param("weight", width);
  r.output("y", centered ? layer_norm(x, width, weight, r.param("bias", width), eps)
                         : rms_norm(x, width, weight, eps));
  if (centered) r.output("mean", mean(x, 1));
  r.output("rstd", rsqrt((centered ? var(x, 1, 0) : mean(square(x), 1)) + eps));
}

void declare_forward(Reference& r, bool centered) {
  Tensor x = declare_rows(r);
  if (r.flag("has_branch")) r.output("sum", x = x + r.input("branch", x.shape()));
  declare_norm(r, x, centered);
}

/// The residual stream goes on past the norm, so its gradient joins the norm's.
void declare_fork(Reference& r, bool centered) {
  const Tensor x = declare_rows(r);
  if (r.flag("has_residual")) r.output("residual", x);
  declare_norm(r, x, centered);
}

/// One warp to a row. The variance takes a second pass, since sums of raw squares cancel under a
/// large mean; that pass and the last read from the cache.
template <bool Centered, class T>
__global__ void norm_kernel(T* sum, T* __restrict__ y, float* __restrict__ means,
                            float* __restrict__ rstds, const T* x, const T* __restrict__ branch,
                            const T* __restrict__ weight, const T* __restrict__ bias, int rows,
                            int width, float eps) {
  constexpr int pack = Pack<T>::count;
  const int row = kernels::warp_row();
  if (row >= rows) return;
  const int start = row * width;

  float total = 0;
  for (int at = start + lane() * pack; at < start + width; at += warp_size * pack) {
    Pack<T> values = Pack<T>::load(x + at);
    if (branch != nullptr) {
      Pack<T> added = Pack<T>::load(branch + at);
      for (int i = 0; i < pack; ++i) values[i] = T(float(values[i]) + float(added[i]));
      values.store(sum + at);
    }
    for (int i = 0; i < pack; ++i) total += float(values[i]);
  }
  if (branch != nullptr) x = sum;
  const float mean = Centered ? warp_sum(total) / width : 0;

  float squares = 0;
  for (int at = start + lane() * pack; at < start + width; at += warp_size * pack) {
    Pack<T> values = Pack<T>::load(x + at);
    for (int i = 0; i < pack; ++i) squares += (float(values[i]) - mean) * (float(values[i]) - mean);
  }
  const float rstd = rsqrtf(warp_sum(squares) / width + eps);
  if (lane() == 0) rstds[row] = rstd;
  if (lane() == 0 && Centered) means[row] = mean;

  for (int column = lane() * pack; column < width; column += warp_size * pack) {
    Pack<T> values = Pack<T>::load(x + start + column), scales = Pack<T>::load(weight + column),
            shifts;
    if (Centered) shifts = Pack<T>::load(bias + column);
    for (int i = 0; i < pack; ++i)
      values[i] = T((float(values[i]) - mean) * rstd * float(scales[i]) +
                    (Centered ? float(shifts[i]) : 0));
    values.store(y + start + column);
  }
}

constexpr int rows_per_block = 16;

/// First each warp takes rows, for their two means. Then each thread takes columns, so that it sums
/// the parameters' gradients in registers and adds them to memory once.
template <bool Centered, class T>
__global__ void norm_backward_kernel(T* d_x, float* d_weight, float* d_bias,
                                     const T* __restrict__ d_y, const T* d_residual,
                                     const T* __restrict__ x, const float* __restrict__ means,
                                     const float* __restrict__ rstds, const T* __restrict__ weight,
                                     int rows, int width) {
  constexpr int pack = Pack<T>::count;
  __shared__ struct { float mean, rstd, mean_g, mean_gn; } row_facts[rows_per_block];
  const int first_row = blockIdx.x * rows_per_block;
  const int count = min(rows_per_block, rows - first_row);

  for (int own = threadIdx.x / warp_size; own < count; own += warps_per_block) {
    const int row = first_row + own;
    const float mean = Centered ? means[row] : 0, rstd = rstds[row];
    float sum_g = 0, sum_gn = 0;
    for (int column = lane() * pack; column < width; column += warp_size * pack) {
      Pack<T> upstream = Pack<T>::load(d_y + row * width + column);
      Pack<T> values = Pack<T>::load(x + row * width + column),
              scales = Pack<T>::load(weight + column);
      for (int i = 0; i < pack; ++i) {
        const float g = float(upstream[i]) * float(scales[i]);
        sum_g += g;
        sum_gn += g * ((float(values[i]) - mean) * rstd);
      }
    }
    sum_g = Centered ? warp_sum(sum_g) : 0;
    sum_gn = warp_sum(sum_gn);
    if (lane() == 0) row_facts[own] = {mean, rstd, sum_g / width, sum_gn / width};
  }
  __syncthreads();

  for (int column = threadIdx.x * pack; column < width; column += block_size * pack) {
    Pack<T> scales = Pack<T>::load(weight + column);
    float weight_sums[pack] = {}, bias_sums[pack] = {};
    for (int own = 0; own < count; ++own) {
      const auto facts = row_facts[own];
      const int at = (first_row + own) * width + column;
      Pack<T> upstream = Pack<T>::load(d_y + at), values = Pack<T>::load(x + at), result{};
      if (d_residual != nullptr) result = Pack<T>::load(d_residual + at);
      for (int i = 0; i < pack; ++i) {
        const float n = (float(values[i]) - facts.mean) * facts.rstd;
        const float g = float(upstream[i]) * float(scales[i]);
        result[i] = T((g - facts.mean_g - n * facts.mean_gn) * facts.rstd + float(result[i]));
        weight_sums[i] += float(upstream[i]) * n;
        bias_sums[i] += float(upstream[i]);
      }
      result.store(d_x + at);
    }
    for (int i = 0; i < pack; ++i) {
      atomicAdd(d_weight + column + i, weight_sums[i]);
      if (Centered) atomicAdd(d_bias + column + i, bias_sums[i]);
    }
  }
}

template <bool Centered>
Target::Call forward() {
  return typed([](Step& s, auto zero) {
    using T = decltype(zero);
    const bool adds = s.flag("has_branch");
    norm_kernel<Centered, T>
        <<<blocks_for(s.dim("R"), warps_per_block), block_size, 0, s.stream()>>>(
            adds ? s.output<T>("sum") : nullptr, s.output<T>("y"),
            Centered ? s.output<float>("mean") : nullptr, s.output<float>("rstd"), s.input<T>("x"),
            adds ? s.input<T>("branch") : nullptr, s.input<T>("weight"),
            Centered ? s.input<T>("bias") : nullptr, s.dim("R"), s.dim("C"), s.hyper("eps"));
  });
}

template <bool Centered>
Target::Call backward() {
  return typed([](Step& s, auto zero) {
    using T = decltype(zero);
    norm_backward_kernel<Centered, T>
        <<<blocks_for(s.dim("R"), rows_per_block), block_size, 0, s.stream()>>>(
            s.grad<T>("x"), s.grad<float>("weight"), Centered ? s.grad<float>("bias") : nullptr,
            s.grad<T>("y"), s.flag("has_residual") ? s.grad<T>("residual") : nullptr,
            s.input<T>("x"), Centered ? s.input<float>("mean") : nullptr, s.input<float>("rstd"),
            s.input<T>("weight"), s.dim("R"), s.dim("C"));
  });
}

}  // namespace

TWINSTEP_REFERENCE(layer_norm_of_sum, r) { declare_forward(r, true); }
TWINSTEP_REFERENCE(layer_norm_fork, r) { declare_fork(r, true); }
TWINSTEP_REFERENCE(rms_norm_of_sum, r) { declare_forward(r, false); }
TWINSTEP_REFERENCE(rms_norm_fork, r) { declare_fork(r, false); }

TWINSTEP_KERNEL(add_layer_norm, "layer_norm_of_sum")
    .dtypes({f32, bf16})
    .store("mean", f32)
    .store("rstd", f32)
    .multiple_of("C", 8)
    .rounds_only_outputs()
    .launch({"sum", "y", "mean", "rstd", "x", "branch", "weight", "bias", "eps"}, forward<true>());

TWINSTEP_KERNEL(add_layer_norm_backward, vjp_of("layer_norm_fork"))
    .dtypes({f32, bf16})
    .store("mean", f32)
    .store("rstd", f32)
    .multiple_of("C", 8)
    .may_alias("x.grad", "residual.grad")
    .accumulates_gradients()
    .rounds_only_outputs()
    .launch({"x.grad", "weight.grad", "bias.grad", "y.grad", "residual.grad", "x", "mean", "rstd",
             "weight", "eps"},
            backward<true>());

TWINSTEP_KERNEL(add_rms_norm, "rms_norm_of_sum")
    .dtypes({f32, bf16})
    .store("rstd", f32)
    .multiple_of("C", 8)
    .rounds_only_outputs()
    .launch({"sum", "y", "rstd", "x", "branch", "weight", "eps"}, forward<false>());

TWINSTEP_KERNEL(add_rms_norm_backward, vjp_of("rms_norm_fork"))
    .dtypes({f32, bf16})
    .store("rstd", f32)
    .multiple_of("C", 8)
    .may_alias("x.grad", "residual.grad")
    .accumulates_gradients()
    .rounds_only_outputs()
    .launch({"x.grad", "weight.grad", "y.grad", "residual.grad", "x", "rstd", "weight", "eps"},
            backward<false>());

}  // namespace fused
