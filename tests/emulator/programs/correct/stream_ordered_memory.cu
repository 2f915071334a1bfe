// Scratch space from cudaMallocAsync, handed to another stream by an event, and used in a graph.
#include "checking.cuh"

__global__ void reverse(const int* in, int* out) {
  out[threadIdx.x] = in[blockDim.x - 1 - threadIdx.x] + 1;
}

int main() {
  const int n = 100;
  auto values = random_integers(n, 1000);
  DeviceArray<int> x(values);
  cudaStream_t first, second;
  cudaEvent_t filled;
  CHECK(cudaStreamCreate(&first));
  CHECK(cudaStreamCreate(&second));
  CHECK(cudaEventCreate(&filled));
  const auto step = [&](cudaStream_t finishing) {
    int* scratch;
    CHECK(cudaMallocAsync(&scratch, x.bytes(), first));
    reverse<<<1, n, 0, first>>>(x, scratch);
    CHECK(cudaEventRecord(filled, first));
    CHECK(cudaStreamWaitEvent(finishing, filled));
    reverse<<<1, n, 0, finishing>>>(scratch, x);
    CHECK(cudaFreeAsync(scratch, finishing));
  };
  step(second);

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  step(first);
  CHECK(cudaStreamEndCapture(first, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphLaunch(executable, second));
  CHECK(cudaGraphLaunch(executable, first));
  for (int& value : values) value += 6;
  EXPECT(x.to_host() == values);
}
