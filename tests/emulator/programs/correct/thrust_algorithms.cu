// Thrust's vectors, transforms, reductions, stream compaction and merge sort.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <algorithm>

#include "checking.cuh"

struct Triple {
  __host__ __device__ int operator()(int x) const { return 3 * x + 1; }
};
struct IsEven {
  __host__ __device__ bool operator()(int x) const { return x % 2 == 0; }
};
struct ByLastDigit {
  __host__ __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

int main() {
  auto values = random_integers(12345, 1000);
  thrust::device_vector<int> all(values.begin(), values.end()), even(values.size());
  thrust::transform(all.begin(), all.end(), all.begin(), Triple());
  std::transform(values.begin(), values.end(), values.begin(), Triple());
  EXPECT(thrust::reduce(all.begin(), all.end()) == host_sum(values));

  const auto end = thrust::copy_if(all.begin(), all.end(), even.begin(), IsEven());
  thrust::stable_sort(even.begin(), end, ByLastDigit());
  std::vector<int> actual(end - even.begin()), expected;
  thrust::copy(even.begin(), end, actual.begin());
  std::copy_if(values.begin(), values.end(), std::back_inserter(expected), IsEven());
  std::stable_sort(expected.begin(), expected.end(), ByLastDigit());
  EXPECT(actual == expected);
}
