// Two nodes of a graph were added in order, but with no dependency between them.
#include "checking.cuh"

__global__ void produce(float* x) {
  x[threadIdx.x] = threadIdx.x;  // FAULT: race
}

__global__ void consume(float* x) {
  x[32 + threadIdx.x] = 2 * x[threadIdx.x];  // FAULT: race
}

int main() {
  DeviceArray<float> x(random_values(64));
  float* data = x;
  void* arguments[] = {&data};
  cudaGraph_t graph;
  CHECK(cudaGraphCreate(&graph, 0));
  for (auto* kernel : {produce, consume}) {
    const cudaKernelNodeParams parameters = {
        reinterpret_cast<void*>(kernel), 1, 32, 0, arguments, nullptr};
    cudaGraphNode_t node;
    CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
  }
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphLaunch(executable, nullptr));
  return cudaDeviceSynchronize();
}
