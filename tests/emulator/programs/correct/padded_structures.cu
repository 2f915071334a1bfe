// Structures with padding, which nothing initialises, are stored whole and copied to the host. The
// second kernel works in place through restricted pointers, each thread on its own element.
// BUILD: -G
// VARIANT optimised: -dopt=on
#include "checking.cuh"

struct Entry {
  bool negative;
  double magnitude;
};

__global__ void split(const float* x, Entry* entries) {
  Entry entry;
  entry.negative = x[threadIdx.x] < 0;
  entry.magnitude = fabsf(x[threadIdx.x]);
  entries[threadIdx.x] = entry;
}

__global__ void negate(const float* __restrict__ in, float* __restrict__ out) {
  out[threadIdx.x] = -in[threadIdx.x];
}

int main() {
  const auto x = random_values(40);
  DeviceArray<float> device_x(x);
  DeviceArray<Entry> entries(x.size());
  negate<<<1, 40>>>(device_x, device_x);
  split<<<1, 40>>>(device_x, entries);
  const auto result = entries.to_host();
  for (size_t i = 0; i < x.size(); ++i) {
    EXPECT(result[i].negative == (x[i] > 0) && result[i].magnitude == std::abs(x[i]));
  }
}
