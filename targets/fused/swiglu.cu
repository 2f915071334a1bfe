// y = silu(gate) up, where each row holds its gate and then its up. With s = sigmoid(gate):
//   d_gate = d_y up s (1 + gate (1 - s))      d_up = d_y gate s
#include "fused/launching.cuh"

namespace fused {

TWINSTEP_REFERENCE(gated_unit, r) {
  const Dim rows = r.dim("R", 1, 128), width = r.dim("F", 8, 256);
  const std::vector<Tensor> halves =
      chunk(r.requires_grad(r.input("gate_up", {rows, 2 * width})), 2, 1);
  r.output("y", silu(halves[0]) * halves[1]);
}

namespace {

__device__ float logistic(float x) { return 1 / (1 + __expf(-x)); }

/// Where the gate of an element of y lies.
__device__ int gate_index(int index, int width) {
  return index / width * 2 * width + index % width;
}

template <class T>
__global__ void swiglu_kernel(T* __restrict__ y, const T* __restrict__ gate_up, int count,
                              int width) {
  const int first = thread_index() * Pack<T>::count;
  if (first >= count) return;
  const int at = gate_index(first, width);
  Pack<T> gate = Pack<T>::load(gate_up + at), up = Pack<T>::load(gate_up + at + width);
  for (int i = 0; i < Pack<T>::count; ++i)
    up[i] = T(float(gate[i]) * logistic(float(gate[i])) * float(up[i]));
  up.store(y + first);
}

template <class T>
__global__ void swiglu_backward_kernel(T* d_gate_up, const T* __restrict__ d_y, const T* gate_up,
                                       int count, int width) {
  const int first = thread_index() * Pack<T>::count;
  if (first >= count) return;
  const int at = gate_index(first, width);
  Pack<T> gate = Pack<T>::load(gate_up + at), up = Pack<T>::load(gate_up + at + width);
  Pack<T> upstream = Pack<T>::load(d_y + first);
  for (int i = 0; i < Pack<T>::count; ++i) {
    const float z = float(gate[i]), s = logistic(z);
    gate[i] = T(float(upstream[i]) * float(up[i]) * (s * (1 + z * (1 - s))));
    up[i] = T(float(upstream[i]) * (z * s));
  }
  gate.store(d_gate_up + at);
  up.store(d_gate_up + at + width);
}

}  // namespace

TWINSTEP_KERNEL(swiglu, "gated_unit")
    .dtypes({f32, bf16})
    .multiple_of("F", 8)
    .rounds_only_outputs()
    .launch({"y", "gate_up"}, typed([](Step& s, auto zero) {
              using T = decltype(zero);
              const int count = s.numel("y");
              swiglu_kernel<<<blocks_for(count, block_size * Pack<T>::count), block_size, 0,
                              s.stream()>>>(s.output<T>("y"), s.input<T>("gate_up"), count,
                                            s.dim("F"));
            }));

TWINSTEP_KERNEL(swiglu_backward, vjp_of("gated_unit"))
    .dtypes({f32, bf16})
    .multiple_of("F", 8)
    .may_alias("gate_up.grad", "gate_up")
    .rounds_only_outputs()
    .launch({"gate_up.grad", "y.grad", "gate_up"}, typed([](Step& s, auto zero) {
              using T = decltype(zero);
              const int count = s.numel("y.grad");
              swiglu_backward_kernel<<<blocks_for(count, block_size * Pack<T>::count), block_size,
                                       0, s.stream()>>>(s.grad<T>("gate_up"), s.grad<T>("y"),
                                                        s.input<T>("gate_up"), count, s.dim("F"));
            }));

}  // namespace fused
