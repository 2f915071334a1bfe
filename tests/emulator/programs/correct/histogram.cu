// Shared-memory atomics merged by global atomics, over byte inputs.
#include "checking.cuh"

__global__ void histogram(const unsigned char* in, int n, unsigned* counts) {
  __shared__ unsigned local[256];
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) local[bin] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    atomicAdd(&local[in[i]], 1);
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&counts[bin], local[bin]);
}

int main() {
  const auto in = random_integers<unsigned char>(20001, 256);
  DeviceArray<unsigned char> device_in(in);
  DeviceArray<unsigned> counts(256);
  counts.zero();
  histogram<<<9, 96>>>(device_in, in.size(), counts);
  std::vector<unsigned> expected(256);
  for (unsigned char value : in) ++expected[value];
  EXPECT(counts.to_host() == expected);
}
