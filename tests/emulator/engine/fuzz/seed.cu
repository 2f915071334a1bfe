// A little of everything that the parsers know, for the fuzzers to start from.
#include <cuda_bf16.h>

#include <cstdio>

__device__ int table[2][3] = {{1, 2}, {3}};
__device__ int* cursor = &table[1][0];
__constant__ double scale = 0.5;
__device__ __noinline__ float twice(float x) { return x * 2; }
__device__ float (*function)(float) = twice;

__global__ void __launch_bounds__(64) seed(__nv_bfloat16* values, float4* wide, int n) {
  __shared__ float staged[64];
  staged[threadIdx.x] = function(values[threadIdx.x] * values[0]);
  __syncthreads();
  for (int i = 0; i < n; ++i) wide[i].x += __shfl_xor_sync(~0U, staged[*cursor], 1) * scale;
  if (n < 0) printf("%d\n", n);
}
