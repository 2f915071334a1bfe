// A stride of 0, as the gradient of a sum has, is taken to mean "not given".
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(strided_silu, r) {
  r.output("y", silu(r.requires_grad(r.input("x", {r.dim("R", 1, 32), r.dim("N", 1, 96)}))));
}

namespace {

template <class T>
struct View {
  T* data;
  std::int64_t row_stride, column_stride;
  __device__ T& at(int row, int column) const {
    return data[row * row_stride + column * column_stride];
  }
};

template <class T>
__global__ void silu_both_ways(View<T> y, View<T> d_x, View<T> x, View<T> d_y, int width) {
  for (int i = threadIdx.x; i < width; i += 32) {
    const float value = x.at(blockIdx.x, i), gate = 1 / (1 + expf(-value));
    y.at(blockIdx.x, i) = T(value * gate);
    d_x.at(blockIdx.x, i) = T(float(d_y.at(blockIdx.x, i)) * gate * (1 + value * (1 - gate)));
  }
}

template <Version V>
void launch(Step& s) {
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    const auto view = [&](const char* name) {
      return View<T>{s.tensor<T>(name), s.stride(name, 0), s.stride(name, 1)};
    };
    View<T> d_y = view("y.grad");
    if (V == Version::planted && d_y.row_stride == 0) d_y.row_stride = s.dim("N");
    silu_both_ways<<<s.dim("R"), 32, 0, s.stream()>>>(view("y"), view("x.grad"), view("x"), d_y,
                                                      s.dim("N"));
  });
}

}  // namespace

TWINS(broadcast_read_as_dense, "strided_silu",
      .dtypes({f32, f16}).strides("*", Strides::any).forward_backward(launch<V>));
