// cudaMemcpy does not wait for a non-blocking stream.
#include "checking.cuh"

__global__ void produce(float* x) {
  x[threadIdx.x] = threadIdx.x;  // FAULT: race
}

int main() {
  DeviceArray<float> x(32);
  float result[32];
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  produce<<<1, 32, 0, stream>>>(x);
  cudaMemcpy(result, x, sizeof(result), cudaMemcpyDeviceToHost);  // FAULT: race
}
