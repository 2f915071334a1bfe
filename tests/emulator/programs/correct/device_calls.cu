// Recursion, virtual calls, function pointers, a jump table and a structure returned by value.
// VARIANT debug: -G
#include "checking.cuh"

struct Shape {
  __device__ virtual int area(int size) const = 0;
};
struct Square : Shape {
  __device__ int area(int size) const override { return size * size; }
};
struct Triangle : Shape {
  __device__ int area(int size) const override { return size * size / 2; }
};

struct Digits {
  char values[5];
  short count;
};

__host__ __device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__host__ __device__ __noinline__ Digits digits_of(int number) {
  Digits digits;
  for (digits.count = 0; number > 0; number /= 10) digits.values[digits.count++] = number % 10;
  return digits;
}

__host__ __device__ __noinline__ int digit_sum(int number) {
  const Digits digits = digits_of(number);
  int sum = 0;
  for (int i = 0; i < digits.count; ++i) sum += digits.values[i];
  return sum;
}

__host__ __device__ int choose(int selector, int x) {
  switch (selector) {
    case 0: return x + 1;
    case 1: return x * 7;
    case 2: return x ^ 0x55;
    case 3: return digit_sum(x);
    case 4: return -x;
    case 5: return x / 3;
    default: return fibonacci(x % 6);
  }
}

__device__ int (*table[])(int) = {fibonacci, digit_sum};

__global__ void call_all(int4* out) {
  const int t = threadIdx.x;
  const Square square;
  const Triangle triangle;
  const Shape* shapes[] = {&square, &triangle};
  out[t] = {fibonacci(t % 9), shapes[t % 2]->area(t), table[t / 3 % 2](t % 12),
            choose(t % 7, t * 37)};
}

int main() {
  DeviceArray<int4> out(50);
  call_all<<<1, 50>>>(out);
  const auto results = out.to_host();
  for (int t = 0; t < 50; ++t) {
    EXPECT(results[t].x == fibonacci(t % 9) && results[t].y == t * t / (1 + t % 2));
    EXPECT(results[t].z == (t / 3 % 2 ? digit_sum(t % 12) : fibonacci(t % 12)));
    EXPECT(results[t].w == choose(t % 7, t * 37));
  }
}
