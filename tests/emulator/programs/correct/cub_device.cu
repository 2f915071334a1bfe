// CUB's device-wide reduction, look-back scan and one-sweep radix sort.
#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

#include "checking.cuh"

/// Calls a CUB algorithm twice: for the size of its scratch space, then to run it.
template <typename Algorithm>
void run(Algorithm algorithm) {
  size_t bytes = 0;
  CHECK(algorithm(nullptr, bytes));
  DeviceArray<char> scratch(bytes);
  CHECK(algorithm(scratch.get(), bytes));
}

int main() {
  const int n = 20011;
  auto values = random_integers(n, 100000);
  DeviceArray<int> in(values), out(n), total(1);

  run([&](void* scratch, size_t& bytes) {
    return cub::DeviceReduce::Sum(scratch, bytes, in.get(), total.get(), n);
  });
  EXPECT(total.to_host()[0] == host_sum(values));

  run([&](void* scratch, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, in.get(), out.get(), n);
  });
  auto prefixes = values;
  for (int i = 1; i < n; ++i) prefixes[i] += prefixes[i - 1];
  EXPECT(out.to_host() == prefixes);

  run([&](void* scratch, size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, in.get(), out.get(), n, 0, 17);
  });
  std::sort(values.begin(), values.end());
  EXPECT(out.to_host() == values);
}
