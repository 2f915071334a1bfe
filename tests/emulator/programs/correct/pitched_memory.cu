// A pitched volume, set, filled from the host, changed by a kernel, and partly copied back.
#include "checking.cuh"

constexpr int width = 11, height = 5, depth = 3;

__global__ void add_depth(cudaPitchedPtr volume) {
  char* row = static_cast<char*>(volume.ptr) + (threadIdx.z * height + threadIdx.y) * volume.pitch;
  reinterpret_cast<int*>(row)[threadIdx.x] += 1000 * threadIdx.z;
}

int main() {
  const size_t row_bytes = width * sizeof(int);
  cudaPitchedPtr volume;
  CHECK(cudaMalloc3D(&volume, make_cudaExtent(row_bytes, height, depth)));
  CHECK(cudaMemset3D(volume, 0, make_cudaExtent(row_bytes, height, depth)));
  const auto front = random_integers(width * height, 1000);
  CHECK(cudaMemcpy2D(volume.ptr, volume.pitch, front.data(), row_bytes, row_bytes, height,
                     cudaMemcpyHostToDevice));
  add_depth<<<1, dim3(width, height, depth)>>>(volume);

  std::vector<int> corner(2 * 2 * depth);
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = volume;
  copy.srcPos = make_cudaPos(9 * sizeof(int), 3, 0);
  copy.dstPtr = make_cudaPitchedPtr(corner.data(), 2 * sizeof(int), 2, 2);
  copy.extent = make_cudaExtent(2 * sizeof(int), 2, depth);
  copy.kind = cudaMemcpyDeviceToHost;
  CHECK(cudaMemcpy3D(&copy));
  for (int i = 0; i < 4 * depth; ++i) {
    EXPECT(corner[i] == (i < 4 ? front[(3 + i / 2) * width + 9 + i % 2] : i / 4 * 1000));
  }
  CHECK(cudaFree(volume.ptr));
}
