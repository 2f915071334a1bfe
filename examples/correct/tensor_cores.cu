// A matrix product on tensor cores, which truncate as they add. In tf32 the operands are cut too.
#include "../planted/planted.cuh"

#include <mma.h>

using namespace twinstep;

namespace {

using namespace nvcuda;

/// One warp to a tile of 16 by 16. `Operand` is what the fragments hold.
template <class T, class Operand, int Depth>
__global__ void product_tile(T* c, const T* a, const T* b, int m, int k, int n) {
  __shared__ alignas(32) T left[16][Depth], right[Depth][16];
  __shared__ alignas(32) float result[16][16];
  const int top = 16 * blockIdx.y, side = 16 * blockIdx.x;
  wmma::fragment<wmma::matrix_a, 16, 16, Depth, Operand, wmma::row_major> from_a;
  wmma::fragment<wmma::matrix_b, 16, 16, Depth, Operand, wmma::row_major> from_b;
  wmma::fragment<wmma::accumulator, 16, 16, Depth, float> sums;
  wmma::fill_fragment(sums, 0);
  for (int first = 0; first < k; first += Depth) {
    for (int i = threadIdx.x; i < 16 * Depth; i += 32) {
      const int outer = i / Depth, inner = i % Depth;
      const bool deep = first + inner < k;
      left[outer][inner] = deep && top + outer < m ? a[(top + outer) * k + first + inner] : T(0.0f);
      right[inner][outer] =
          deep && side + outer < n ? b[(first + inner) * n + side + outer] : T(0.0f);
    }
    __syncwarp();
    wmma::load_matrix_sync(from_a, &left[0][0], Depth);
    wmma::load_matrix_sync(from_b, &right[0][0], 16);
    wmma::mma_sync(sums, from_a, from_b, sums);
    __syncwarp();
  }
  wmma::store_matrix_sync(&result[0][0], sums, 16, wmma::mem_row_major);
  __syncwarp();
  for (int i = threadIdx.x; i < 256; i += 32) {
    if (top + i / 16 < m && side + i % 16 < n)
      c[(top + i / 16) * n + side + i % 16] = T(result[i / 16][i % 16]);
  }
}

void launch(Step& s) {
  const int m = s.dim("M"), k = s.dim("K"), n = s.dim("N");
  dispatch(s.dtype(), [&](auto zero) {
    using T = decltype(zero);
    using Operand = std::conditional_t<sizeof(T) == 4, wmma::precision::tf32, T>;
    product_tile<T, Operand, 32 / sizeof(T)><<<dim3(blocks_for(n, 16), blocks_for(m, 16)), 32>>>(
        s.output<T>("c"), s.input<T>("a"), s.input<T>("b"), m, k, n);
  });
}

}  // namespace

TWINSTEP_TARGET("correct/tensor_cores", "matrix_product")
    .dtypes({tf32, f16, bf16})
    .rounds_only_outputs()
    .evaluate(launch);
