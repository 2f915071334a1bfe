// What the self-checking programs share: device buffers, seeded inputs and comparisons.
// A failed check prints its reason and exits 1.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

/// Exits unless the condition holds.
#define EXPECT(...) expect_true((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

/// Exits unless a call to any CUDA library returns its success code, which is always zero.
#define CHECK(...) expect_success(static_cast<int>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

inline void expect_true(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: expected %s\n", file, line, text);
  std::exit(1);
}

inline void expect_success(int status, const char* text, const char* file, int line) {
  if (status == 0) return;
  std::fprintf(stderr, "%s:%d: %s returned %d\n", file, line, text, status);
  std::exit(1);
}

__host__ __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

template <typename T>
class DeviceArray {
 public:
  /// Leaves the elements uninitialised.
  explicit DeviceArray(size_t size) : size_(size) { CHECK(cudaMalloc(&data_, bytes())); }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    CHECK(cudaMemcpy(data_, values.data(), bytes(), cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  operator T*() const { return data_; }
  T* get() const { return data_; }
  size_t bytes() const { return size_ * sizeof(T); }
  void zero() { CHECK(cudaMemset(data_, 0, bytes())); }

  std::vector<T> to_host() const {
    CHECK(cudaGetLastError());
    std::vector<T> values(size_);
    CHECK(cudaMemcpy(values.data(), data_, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  size_t size_;
};

/// The next 31 bits of a sequence that goes on across calls.
inline uint32_t random_bits() {
  static uint64_t state = 1;
  state = state * 6364136223846793005ULL + 1442695040888963407ULL;
  return static_cast<uint32_t>(state >> 33);
}

/// Uniform in [-scale, scale), then rounded to T.
template <typename T = float>
std::vector<T> random_values(size_t size, float scale = 1) {
  std::vector<T> values(size);
  for (T& value : values) value = static_cast<T>((random_bits() * 0x1p-30f - 1) * scale);
  return values;
}

/// Uniform in [0, bound).
template <typename T = int>
std::vector<T> random_integers(size_t size, uint32_t bound) {
  std::vector<T> values(size);
  for (T& value : values) value = static_cast<T>(random_bits() % bound);
  return values;
}

/// Each element must be within `tolerance * (1 + |expected|)`. NaN never is.
template <typename T>
void expect_near(const char* name, const std::vector<T>& actual,
                 const std::vector<double>& expected, double tolerance) {
  EXPECT(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    const double value = static_cast<double>(actual[i]);
    if (std::abs(value - expected[i]) <= tolerance * (1 + std::abs(expected[i]))) continue;
    std::fprintf(stderr, "%s[%zu] is %.9g, expected %.9g\n", name, i, value, expected[i]);
    std::exit(1);
  }
}

/// Row-major `a` [m, k] times row-major `b` [k, n].
template <typename T>
std::vector<double> host_matmul(const std::vector<T>& a, const std::vector<T>& b, int m, int n,
                                int k) {
  std::vector<double> c(static_cast<size_t>(m) * n);
  for (int i = 0; i < m; ++i) {
    for (int p = 0; p < k; ++p) {
      const double left = static_cast<double>(a[i * k + p]);
      for (int j = 0; j < n; ++j) c[i * n + j] += left * static_cast<double>(b[p * n + j]);
    }
  }
  return c;
}

template <typename T>
double host_sum(const std::vector<T>& values) {
  double sum = 0;
  for (const T& value : values) sum += static_cast<double>(value);
  return sum;
}

/// Every lane gets the sum over its full warp.
template <typename T>
__device__ T warp_sum(T value) {
  for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
  return value;
}
