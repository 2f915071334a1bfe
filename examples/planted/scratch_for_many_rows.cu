// With many rows for each SM, the sum is split in two stages. The scratch is sized for half as
// many parts as are made.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(column_sums, r) {
  r.output("sums", sum(r.input("x", {r.dim("R", 1, 512), r.dim("N", 1, 64)}), 0));
}

namespace {

__global__ void sum_columns(float* sums, const float* x, int rows, int width) {
  const int column = thread_index();
  if (column >= width) return;
  float sum = 0;
  for (int row = blockIdx.y; row < rows; row += gridDim.y) sum += x[row * width + column];
  sums[blockIdx.y * width + column] = sum;
}

template <Version V>
void launch(Step& s) {
  const int width = s.dim("N"), blocks = blocks_for(width, 32);
  int rows = s.dim("R"), sm_count = 0;
  cudaDeviceGetAttribute(&sm_count, cudaDevAttrMultiProcessorCount, 0);
  const float* terms = s.input<float>("x");
  if (rows > 64 * sm_count) {
    const int parts = 2 * sm_count;
    float* partial =
        s.workspace<float>("partial", (V == Version::planted ? sm_count : parts) * width);
    sum_columns<<<dim3(blocks, parts), 32, 0, s.stream()>>>(partial, terms, rows, width);
    terms = partial;
    rows = parts;
  }
  sum_columns<<<blocks, 32, 0, s.stream()>>>(s.output<float>("sums"), terms, rows, width);
}

}  // namespace

TWINS(scratch_for_many_rows, "column_sums", .evaluate(launch<V>));
