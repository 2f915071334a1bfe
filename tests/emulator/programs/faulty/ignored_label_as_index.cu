// Cross entropy that indexes its row with the label that means "ignore".
#include "checking.cuh"

__global__ void pick(const float* log_probabilities, const int* labels, float* losses) {
  const int label = labels[threadIdx.x];
  losses[threadIdx.x] = -log_probabilities[threadIdx.x * 10 + label];  // FAULT: out-of-bounds
}

int main() {
  DeviceArray<float> log_probabilities(random_values(40)), losses(4);
  DeviceArray<int> labels(std::vector<int>{3, 9, -100, 0});
  pick<<<1, 4>>>(log_probabilities, labels, losses);
  return cudaDeviceSynchronize();
}
