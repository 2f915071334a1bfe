// Each 16 rows are added in fp32, but the running total is kept in bf16.
#include "planted.cuh"

using namespace twinstep;

namespace {

template <Version V>
__global__ void sum_columns(__nv_bfloat16* sums, const __nv_bfloat16* x, int rows, int width) {
  const int column = thread_index();
  if (column >= width) return;
  std::conditional_t<V == Version::planted, __nv_bfloat16, float> total = 0.0f;
  for (int first = 0; first < rows; first += 16) {
    float part = 0;
    for (int row = first; row < min(first + 16, rows); ++row)
      part += float(x[row * width + column]);
    total = float(total) + part;
  }
  sums[column] = total;
}

template <Version V>
void launch(Step& s) {
  sum_columns<V><<<blocks_for(s.dim("N"), 32), 32, 0, s.stream()>>>(
      s.output<__nv_bfloat16>("sums"), s.input<__nv_bfloat16>("x"), s.dim("R"), s.dim("N"));
}

}  // namespace

TWINS(partial_sums_in_bf16, "column_sums", .dtypes({bf16}).evaluate(launch<V>));
