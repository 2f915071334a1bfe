// GEGLU with the hardware's approximate tanh.
#include "../planted/planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(geglu, r) {
  const Shape shape{r.dim("N", 1, 1024)};
  const Tensor gate = r.requires_grad(r.input("gate", shape));
  r.output("y", gelu(gate, Approximate::tanh) * r.requires_grad(r.input("up", shape)));
}

namespace {

template <class T>
__global__ void geglu_both_ways(T* y, T* d_gate, T* d_up, const T* gate, const T* up, const T* d_y,
                                int count) {
  const int i = thread_index();
  if (i >= count) return;
  const float x = gate[i];
  float t;
  asm("tanh.approx.f32 %0, %1;" : "=f"(t) : "f"(x * (0.79788456f + 0.03567741f * x * x)));
  const float activated = 0.5f * x * (1 + t);
  const float slope = 0.5f * x * (1 - t * t) * (0.79788456f + 0.10703222f * x * x) + 0.5f * (1 + t);
  y[i] = T(activated * float(up[i]));
  d_up[i] = T(activated * float(d_y[i]));
  d_gate[i] = T(float(d_y[i]) * float(up[i]) * slope);
}

void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    geglu_both_ways<<<blocks_for(s.dim("N"), 128), 128>>>(
        s.output<T>("y"), s.grad<T>("gate"), s.grad<T>("up"), s.input<T>("gate"), s.input<T>("up"),
        s.grad<T>("y"), s.dim("N"));
  });
}

}  // namespace

TWINSTEP_TARGET("correct/fast_math", "geglu")
    .dtypes({f32, f16, bf16})
    .fast_math()
    .forward_backward(launch);
