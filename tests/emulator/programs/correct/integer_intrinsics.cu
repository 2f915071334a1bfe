// Bit tricks, wide products and packed dot products, against plain host arithmetic.
#include "checking.cuh"

using Wide = unsigned long long;
constexpr int results = 10;

__global__ void compute(const Wide* in, Wide* all) {
  const Wide x = in[threadIdx.x], y = in[threadIdx.x + 1] | 1;
  const unsigned a = x, b = y;
  Wide* out = all + threadIdx.x * results;
  out[0] = __umul64hi(x, y);
  out[1] = static_cast<long long>(x) / static_cast<int>(b) + x % b;
  out[2] = __popcll(x) + 64 * __clzll(x >> b % 64) + 8192 * __ffs(a);
  out[3] = __brev(a);
  out[4] = __byte_perm(a, b, 0x0743);
  out[5] = __funnelshift_l(a, b, 13);
  out[6] = __dp4a(static_cast<int>(a), static_cast<int>(b), 5);
  out[7] = __vaddus4(a, b);
  out[8] = static_cast<Wide>((static_cast<unsigned __int128>(x) * y + x) >> 37);
  out[9] = __sad(a, b, 3) + __mul24(a % 4096, b % 4096);
}

int main() {
  std::vector<Wide> in(65);
  for (Wide& value : in)
    value = Wide{random_bits()} << 33 ^ Wide { random_bits() } << 16 ^ random_bits();
  DeviceArray<Wide> device_in(in), device_out(64 * results);
  compute<<<1, 64>>>(device_in, device_out);
  const auto all = device_out.to_host();
  for (int i = 0; i < 64; ++i) {
    const Wide x = in[i], y = in[i + 1] | 1, shifted = x >> y % 64, *out = &all[i * results];
    const unsigned a = x, b = y;
    const unsigned __int128 product = static_cast<unsigned __int128>(x) * y;
    unsigned reversed = 0, saturated = 0;
    int dot = 5;
    for (int bit = 0; bit < 32; ++bit) reversed |= (a >> bit & 1) << (31 - bit);
    for (int shift = 0; shift < 32; shift += 8) {
      dot += static_cast<signed char>(a >> shift) * static_cast<signed char>(b >> shift);
      saturated |= min((a >> shift & 255) + (b >> shift & 255), 255u) << shift;
    }
    const int zeros = shifted == 0 ? 64 : __builtin_clzll(shifted);
    const unsigned distance = std::llabs(static_cast<long long>(int(a)) - int(b));
    EXPECT(out[0] == static_cast<Wide>(product >> 64));
    EXPECT(out[1] == static_cast<long long>(x) / static_cast<int>(b) + x % b);
    EXPECT(out[2] == Wide(__builtin_popcountll(x) + 64 * zeros + 8192 * __builtin_ffs(a)));
    EXPECT(out[3] == reversed && out[4] == (a >> 24 | (b & 255) << 8 | b >> 24 << 16 | a << 24));
    EXPECT(out[5] == (b << 13 | a >> 19) && out[6] == Wide(dot) && out[7] == saturated);
    EXPECT(out[8] == static_cast<Wide>((product + x) >> 37));
    EXPECT(out[9] == distance + 3 + a % 4096 * (b % 4096));
  }
}
