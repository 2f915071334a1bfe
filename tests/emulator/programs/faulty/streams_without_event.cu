// A consumer on one stream does not wait for its producer on another.
#include "checking.cuh"

__global__ void produce(float* x) {
  x[threadIdx.x] = threadIdx.x;  // FAULT: race
}

__global__ void consume(const float* x, float* out) {
  out[threadIdx.x] = 2 * x[threadIdx.x];  // FAULT: race
}

int main() {
  DeviceArray<float> x(random_values(32)), out(32);
  cudaStream_t first, second;
  CHECK(cudaStreamCreate(&first));
  CHECK(cudaStreamCreate(&second));
  produce<<<1, 32, 0, first>>>(x);
  consume<<<1, 32, 0, second>>>(x, out);
  return cudaDeviceSynchronize();
}
