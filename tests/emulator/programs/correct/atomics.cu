// Every atomic function, on integers, floats and packed halves.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "checking.cuh"

struct Totals {
  unsigned long long wide_sum;
  double double_sum;
  int minimum, maximum, difference;
  unsigned all, any, parity, up, down;
  float float_maximum;
  __half2 half_pair;
  __nv_bfloat162 bfloat_pair;
  __half half_sum;
  __nv_bfloat16 bfloat_sum;
};

__device__ void atomic_maximum(float* address, float value) {
  int* bits = reinterpret_cast<int*>(address);
  int seen = *bits, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(bits, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (seen != assumed);
}

__global__ void accumulate(Totals* totals) {
  const int id = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&totals->wide_sum, 1ULL << 33);
  atomicAdd(&totals->double_sum, 0.5 * id);
  atomicMin(&totals->minimum, 10 - id);
  atomicMax(&totals->maximum, id);
  atomicSub(&totals->difference, 2);
  atomicAnd(&totals->all, ~(1u << id % 16));
  atomicOr(&totals->any, 1u << id % 20);
  atomicXor(&totals->parity, id + 1);
  atomicInc(&totals->up, 49);
  atomicDec(&totals->down, 49);
  atomic_maximum(&totals->float_maximum, 0.25f * id);
  atomicAdd(&totals->half_pair, __floats2half2_rn(1, -2));
  atomicAdd(&totals->bfloat_pair, __floats2bfloat162_rn(1, 0.5f));
  atomicAdd(&totals->half_sum, __float2half(0.5f));
  atomicAdd(&totals->bfloat_sum, __float2bfloat16(2));
}

int main() {
  std::vector<Totals> start(1);
  start[0].all = ~0u;
  DeviceArray<Totals> totals(start);
  accumulate<<<2, 64>>>(totals);
  const Totals t = totals.to_host()[0];
  EXPECT(t.wide_sum == 128ULL << 33 && t.double_sum == 4064);
  EXPECT(t.minimum == -117 && t.maximum == 127 && t.difference == -256);
  EXPECT(t.all == 0xffff0000 && t.any == 0xfffff && t.parity == 128);
  EXPECT(t.up == 28 && t.down == 22 && t.float_maximum == 31.75f);
  EXPECT(float(t.half_pair.x) == 128 && float(t.half_pair.y) == -256);
  EXPECT(float(t.bfloat_pair.x) == 128 && float(t.bfloat_pair.y) == 64);
  EXPECT(float(t.half_sum) == 64 && float(t.bfloat_sum) == 256);
}
