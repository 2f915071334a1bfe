// Launches `first` and then `second`, three times over. Both have a race. It also uses NVML, found
// at run time as monitoring code does.
#include <dlfcn.h>

#include <cstdio>

__global__ void first(int* x) { *x = threadIdx.x + blockIdx.x; }
__global__ void second(int* x) { *x += blockIdx.x + 1; }

template <typename... Arguments>
int nvml(const char* function, Arguments... arguments) {
  void* found = dlsym(dlopen("libnvidia-ml.so.1", RTLD_NOW), function);
  return found == nullptr ? -1 : reinterpret_cast<int (*)(Arguments...)>(found)(arguments...);
}

int main() {
  void* device = nullptr;
  char name[96] = {};
  const int too_early = nvml("nvmlDeviceGetHandleByIndex_v2", 0, &device);
  nvml("nvmlInit_v2");
  nvml("nvmlDeviceGetHandleByIndex_v2", 0, &device);
  nvml("nvmlDeviceGetName", device, name, 96);
  std::printf("before initialising: %d, then: %s\n", too_early, name);

  int* x;
  cudaMalloc(&x, sizeof(int));
  for (int i = 0; i < 3; ++i) {
    first<<<2, 1>>>(x);
    second<<<2, 1>>>(x);
  }
  return 7;
}
