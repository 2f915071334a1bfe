// A padded tile, part of which is never written at the matrix's edges.
#include "checking.cuh"

__global__ void transpose(const short* in, short* out, int rows, int columns) {
  __shared__ short tile[32][33];
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8) {
    if (x < columns && y + j < rows) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * columns + x];
  }
  __syncthreads();
  x = blockIdx.y * 32 + threadIdx.x;
  y = blockIdx.x * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8) {
    const short value = tile[threadIdx.x][threadIdx.y + j];
    if (x < rows && y + j < columns) out[(y + j) * rows + x] = value;
  }
}

int main() {
  const int rows = 45, columns = 71;
  const auto in = random_integers<short>(rows * columns, 30000);
  DeviceArray<short> device_in(in), out(in.size());
  transpose<<<dim3(3, 2), dim3(32, 8)>>>(device_in, out, rows, columns);
  const auto result = out.to_host();
  for (int i = 0; i < rows * columns; ++i)
    EXPECT(result[i % columns * rows + i / columns] == in[i]);
}
