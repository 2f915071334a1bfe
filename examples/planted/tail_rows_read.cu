// The last tile reads rows past the end, and multiplies them by zero. That works until the memory
// there holds a NaN, or is not mapped.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(mean_pool, r) {
  const Dim rows = r.dim("R", 1, 128);
  const Dim width = r.dim("N", 1, 128);
  r.output("means", mean(r.input("x", {rows, width}), 0));
}

namespace {

constexpr int tile = 8;

template <Version V>
__global__ void column_means(float* means, const float* x, int rows, int width) {
  const int column = blockIdx.x * 32 + threadIdx.x;
  if (column >= width) return;
  float sum = 0;
  for (int first = 0; first < rows; first += tile) {
    for (int row = first; row < first + tile; ++row) {
      const int source = V == Version::planted ? row : min(row, rows - 1);
      sum += x[source * width + column] * (row < rows);
    }
  }
  means[column] = sum / rows;
}

template <Version V>
void launch(Step& s) {
  const int width = s.dim("N");
  column_means<V><<<(width + 31) / 32, 32, 0, s.stream()>>>(s.output<float>("means"),
                                                            s.input<float>("x"), s.dim("R"), width);
}

}  // namespace

TWINS(tail_rows_read, "mean_pool", .evaluate(launch<V>));
