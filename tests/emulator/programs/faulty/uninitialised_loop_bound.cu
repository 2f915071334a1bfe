// Only some of the lengths were copied to the device, and they decide a branch.
#include "checking.cuh"

__global__ void mark(const unsigned char* lengths, int* marks) {
  const int length = lengths[threadIdx.x];  // FAULT: uninitialized
  for (int i = 0; i < length; ++i) atomicAdd(&marks[i], 1);
}

int main() {
  const auto host_lengths = random_integers<unsigned char>(8, 5);
  DeviceArray<unsigned char> lengths(8);
  DeviceArray<int> marks(256);
  marks.zero();
  CHECK(cudaMemcpy(lengths, host_lengths.data(), 4, cudaMemcpyHostToDevice));
  mark<<<1, 8>>>(lengths, marks);
  return cudaDeviceSynchronize();
}
