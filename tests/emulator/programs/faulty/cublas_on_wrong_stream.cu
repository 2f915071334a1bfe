// The kernels have moved to a stream of their own, and the cuBLAS handle has not.
// LINK: cublas
#include <cublas_v2.h>

#include "checking.cuh"

__global__ void produce(float* x) {
  x[threadIdx.x] = threadIdx.x;  // FAULT: race
}

int main() {
  const float two = 2;
  DeviceArray<float> x(32);
  cublasHandle_t handle;
  cudaStream_t stream;
  CHECK(cublasCreate(&handle));
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  produce<<<1, 32, 0, stream>>>(x);
  cublasSscal(handle, 32, &two, x, 1);  // FAULT: race
  return cudaDeviceSynchronize();
}
