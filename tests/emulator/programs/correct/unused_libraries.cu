// A program may link libraries that the emulator refuses, as long as it does not call them.
// LINK: cudnn nccl
#include <cudnn.h>
#include <nccl.h>

#include "checking.cuh"

__global__ void answer(int* out) { *out = 42; }

int main() {
  int devices = 0;
  CHECK(cudaGetDeviceCount(&devices));
  if (devices > 1) {
    ncclUniqueId id;
    cudnnHandle_t handle;
    CHECK(ncclGetUniqueId(&id));
    CHECK(cudnnCreate(&handle));
  }
  DeviceArray<int> out(1);
  answer<<<1, 1>>>(out);
  EXPECT(out.to_host()[0] == 42);
}
