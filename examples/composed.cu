// A composed target, part of the way from plain ops to kernels: only the activation is fused.
#include <twinstep/composed.hpp>

using namespace twinstep;

TWINSTEP_REFERENCE(regression, r) {
  const Dim batch = r.dim("B", 1, 64), width = r.dim("K", 1, 64), hidden = r.dim("H", 1, 128);
  const Tensor x = r.input("x", {batch, width}), w = r.param("w", {hidden, width});
  const Tensor h = silu(linear(x, w, r.param("b", {hidden})));
  r.loss(mse_loss(matmul(h, r.param("v", {hidden})), r.input("wanted", {batch})));
  r.optimizer(sgd());
}

// A kernel has a reference of its own, and its backward has the vjp of that.
TWINSTEP_REFERENCE(biased_silu, r) {
  const Dim rows = r.dim("R", 1, 64), width = r.dim("N", 1, 256);
  r.output("y", silu(r.requires_grad(r.input("x", {rows, width})) + r.input("bias", {width})));
}

// Forward if `d_y` is null, and otherwise backward.
__global__ void silu_kernel(float* out, const float* d_y, const float* x, const float* bias,
                            int width) {
  for (int column = threadIdx.x; column < width; column += blockDim.x) {
    const int at = blockIdx.x * width + column;
    const float z = x[at] + bias[column], s = 1 / (1 + expf(-z));
    out[at] = d_y == nullptr ? z * s : d_y[at] * s * (1 + z * (1 - s));
  }
}

TWINSTEP_KERNEL(activate, "biased_silu").launch({"y", "x", "bias"}, [](Step& s) {
  silu_kernel<<<s.dim("R"), 64, 0, s.stream()>>>(s.output<float>("y"), nullptr, s.input<float>("x"),
                                                 s.input<float>("bias"), s.dim("N"));
});

TWINSTEP_KERNEL(activate_backward, vjp_of("biased_silu"))
    .launch({"x.grad", "y.grad", "x", "bias"}, [](Step& s) {
      silu_kernel<<<s.dim("R"), 64, 0, s.stream()>>>(s.grad<float>("x"), s.grad<float>("y"),
                                                     s.input<float>("x"), s.input<float>("bias"),
                                                     s.dim("N"));
    });

TWINSTEP_TARGET(regression_explicit, "regression")
    .forward_backward([](Composition& c) {
      const DeviceTensor x = c.tensor("x"), v = c.tensor("v");
      const DeviceTensor pre = c.empty("pre", {c.dim("B"), c.dim("H")}),
                         h = c.empty("h", pre.shape());
      gemm(pre, x, c.tensor("w").t());
      activate(h, pre, c.tensor("b"));
      const Tensor error = matmul(h, v) - c.tensor("wanted");
      c.tensor("loss").assign(mean(square(error)));

      const Tensor d_out = error * 2 / c.dim("B");
      c.grad("v").assign(matmul(d_out, h));
      const DeviceTensor d_pre = c.empty("d_pre", pre.shape());
      activate_backward(d_pre, c.store("d_h", d_out.unsqueeze(1) * v), pre, c.tensor("b"));
      c.grad("b").assign(sum(d_pre, 0));
      gemm(c.grad("w"), d_pre.t(), x);
    })
    .update([](Composition& c) {
      for (const std::string& name : c.params()) c.tensor(name) -= c.hyper("lr") * c.grad(name);
    });
