// The program ignores the failure and exits 0, which must not pass for a clean run.
// REFUSED: cudaCreateTextureObject
#include <cuda_runtime.h>

int main() {
  const cudaResourceDesc resource = {};
  const cudaTextureDesc sampling = {};
  cudaTextureObject_t texture;
  cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
}
