// A step with a fork and a join, captured once and launched several times.
#include "checking.cuh"

__global__ void scale(const int* in, int* out, int factor) {
  out[threadIdx.x] = in[threadIdx.x] * factor;
}

__global__ void combine(const int* a, const int* b, int* out, int* sum) {
  out[threadIdx.x] = a[threadIdx.x] - b[threadIdx.x];
  atomicAdd(sum, out[threadIdx.x]);
}

void count_step(void* steps) { ++*static_cast<int*>(steps); }

int main() {
  const int n = 40;
  auto values = random_integers(n, 100);
  DeviceArray<int> x(values), five(n), three(n), sum(1);
  cudaStream_t main_stream, side_stream;
  cudaEvent_t fork, join;
  CHECK(cudaStreamCreate(&main_stream));
  CHECK(cudaStreamCreate(&side_stream));
  CHECK(cudaEventCreate(&fork));
  CHECK(cudaEventCreate(&join));

  int steps = 0;
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(main_stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaMemsetAsync(sum, 0, sizeof(int), main_stream));
  CHECK(cudaEventRecord(fork, main_stream));
  CHECK(cudaStreamWaitEvent(side_stream, fork));
  scale<<<1, n, 0, main_stream>>>(x, five, 5);
  scale<<<1, n, 0, side_stream>>>(x, three, 3);
  CHECK(cudaEventRecord(join, side_stream));
  CHECK(cudaStreamWaitEvent(main_stream, join));
  combine<<<1, n, 0, main_stream>>>(five, three, x, sum);
  CHECK(cudaLaunchHostFunc(main_stream, count_step, &steps));
  CHECK(cudaStreamEndCapture(main_stream, &graph));
  EXPECT(x.to_host() == values);

  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphDestroy(graph));
  for (int step = 0; step < 3; ++step) CHECK(cudaGraphLaunch(executable, main_stream));
  CHECK(cudaStreamSynchronize(main_stream));
  for (int& value : values) value *= 8;
  EXPECT(steps == 3 && x.to_host() == values && sum.to_host()[0] == host_sum(values));
  CHECK(cudaGraphExecDestroy(executable));
}
