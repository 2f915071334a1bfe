// Clipping by the global norm, and AdamW. Each takes up to 32 tensors in a launch, and the norm
// stays on the device, so the host never waits.
#include "fused/launching.cuh"
#include "kernels/adamw.cuh"

namespace fused {
namespace {

std::string item(const char* list, int index) { return list + ("." + std::to_string(index)); }

Tensor declare_gradient(Reference& r, int index) {
  return r.input(item("gradient", index), {r.dim(item("N", index), 1, 5000)});
}

}  // namespace

TWINSTEP_REFERENCE(sum_of_squares, r) {
  const Dim count = r.dim("tensors", 1, 40);
  Tensor squares = Operand(0);
  for (int index = 0; index < count; ++index)
    squares = squares + sum(square(declare_gradient(r, index)));
  r.output("squares", squares);
}

TWINSTEP_REFERENCE(clipped_adamw_update, r) {
  const Dim count = r.dim("tensors", 1, 40);
  const Tensor lr = r.hyper("lr", 1e-3, {1e-4, 0.5}), eps = r.hyper("eps", 1e-8, {1e-8, 0.1});
  const Tensor beta1 = r.hyper("beta1", 0.9, {0.5, 0.99}),
               beta2 = r.hyper("beta2", 0.999, {0.5, 0.999});
  const Tensor decay = 1 - lr * r.hyper("weight_decay", 0.01, {0, 0.5});
  const Tensor step = r.hyper("step", 1, {1, 100});
  const Tensor step_size = lr / (1 - pow(beta1, step)), correction = sqrt(1 - pow(beta2, step));
  const Tensor norm = sqrt(r.input("squares", {}, Range::at_least(0)));
  const Tensor scale = clamp_max(r.hyper("max_norm", 1, {0.01, 10}) / (norm + 1e-6), 1);
  for (int index = 0; index < count; ++index) {
    const Tensor g = declare_gradient(r, index) * scale;
    const Tensor master = r.buffer(item("master", index), g.shape());
    const Tensor first = r.buffer(item("first", index), g.shape());
    const Tensor second = r.buffer(item("second", index), g.shape(), Range::at_least(0));
    const Tensor m = beta1 * first + (1 - beta1) * g;
    const Tensor v = beta2 * second + (1 - beta2) * square(g);
    const Tensor updated = master * decay - step_size * (m / (sqrt(v) / correction + eps));
    r.assign(first, m);
    r.assign(second, v);
    r.assign(master, updated);
    if (r.flag("has_weights")) r.output(item("weight", index), updated.detach());
  }
}

namespace {

struct Gradient {
  const float* values;
  int count;
};

constexpr int squares_per_block = 32 * block_size;
using Gradients = kernels::TensorBatch<Gradient, squares_per_block>;

__global__ void squares_kernel(float* total, const __grid_constant__ Gradients batch) {
  int first;
  const Gradient gradient = batch.find(first);
  const int end = min(first + squares_per_block, gradient.count);
  float sum = 0;
  for (int i = first + threadIdx.x; i < end; i += block_size)
    sum += gradient.values[i] * gradient.values[i];
  sum = warp_sum(sum);
  if (lane() == 0) atomicAdd(total, sum);
}

template <class T>
__global__ void clipped_adamw_kernel(const __grid_constant__ kernels::AdamBatch<T> batch,
                                     kernels::AdamStep step, const float* __restrict__ squares,
                                     float max_norm) {
  kernels::update_batch<T>(batch, step, fminf(max_norm / (sqrtf(*squares) + 1e-6f), 1));
}

/// Fills batches with `tensor_at(index)`, and launches each.
template <class Batch, class TensorAt, class Launch>
void in_batches(int count, TensorAt tensor_at, Launch launch) {
  for (int index = 0; index < count;) {
    Batch batch{};
    while (index < count && batch.size < Batch::capacity) batch.add(tensor_at(index++));
    launch(batch);
  }
}

}  // namespace

TWINSTEP_KERNEL(gradient_squares, "sum_of_squares").launch({"squares", "gradient.*"}, [](Step& s) {
  float* const total = s.output<float>("squares");
  kernels::check(cudaMemsetAsync(total, 0, sizeof(float), s.stream()));
  in_batches<Gradients>(
      s.dim("tensors"),
      [&](int index) {
        return Gradient{s.input<float>(item("gradient", index)), s.dim(item("N", index))};
      },
      [&](const Gradients& batch) {
        squares_kernel<<<batch.blocks(), block_size, 0, s.stream()>>>(total, batch);
      });
});

TWINSTEP_KERNEL(clipped_adamw, "clipped_adamw_update")
    .dtypes({f32, bf16})
    .store("gradient.*", f32)
    .store("squares", f32)
    .rounds_only_outputs()
    .launch({"weight.*", "master.*", "first.*", "second.*", "gradient.*", "squares", "max_norm",
             "lr", "beta1", "beta2", "eps", "weight_decay", "step"},
            typed([](Step& s, auto zero) {
              using T = decltype(zero);
              const kernels::AdamStep step(s.hyper("lr"), s.hyper("beta1"), s.hyper("beta2"),
                                           s.hyper("eps"), s.hyper("weight_decay"),
                                           s.hyper("step"));
              const auto tensor_at = [&](int index) {
                const auto floats = [&](const char* list) {
                  return s.tensor<float>(item(list, index));
                };
                void* const weight =
                    s.tensor<void>(item(s.flag("has_weights") ? "weight" : "master", index));
                return kernels::AdamTensor<T>{static_cast<T*>(weight), floats("master"),
                                              floats("gradient"),      floats("first"),
                                              floats("second"),        s.dim(item("N", index))};
              };
              in_batches<kernels::AdamBatch<T>>(
                  s.dim("tensors"), tensor_at, [&](const kernels::AdamBatch<T>& batch) {
                    clipped_adamw_kernel<T><<<batch.blocks(), block_size, 0, s.stream()>>>(
                        batch, step, s.input<float>("squares"), s.hyper("max_norm"));
                  });
            }));

}  // namespace fused
