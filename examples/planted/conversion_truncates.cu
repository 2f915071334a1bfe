// fp32 becomes bf16 by a shift, which rounds towards zero.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(gated_residual, r) {
  const Shape shape{r.dim("N", 1, 4096)};
  const Tensor x = r.input("x", shape);
  const Tensor gate = r.input("gate", shape);
  r.output("y", x * sigmoid(gate) + r.input("residual", shape));
}

namespace {

using Half = __nv_bfloat16;

template <Version V>
__global__ void add_gated(Half* y, const Half* x, const Half* gate, const Half* residual,
                          int count) {
  const int i = thread_index();
  if (i >= count) return;
  const float value = float(x[i]) / (1 + expf(-float(gate[i]))) + float(residual[i]);
  y[i] = V == Version::planted ? __ushort_as_bfloat16(__float_as_uint(value) >> 16) : Half(value);
}

template <Version V>
void launch(Step& s) {
  add_gated<V><<<blocks_for(s.dim("N"), 128), 128, 0, s.stream()>>>(
      s.output<Half>("y"), s.input<Half>("x"), s.input<Half>("gate"), s.input<Half>("residual"),
      s.dim("N"));
}

}  // namespace

TWINS(conversion_truncates, "gated_residual", .dtypes({bf16}).evaluate(launch<V>));
