// A linked list in managed memory, a managed variable, and kernels that use host memory directly.
#include "checking.cuh"

struct Link {
  Link* next;
  int value;
};

__managed__ int total = 100;

__global__ void add_list(Link* link) {
  for (; link != nullptr; link = link->next) total += link->value++;
}

__global__ void copy_doubled(const int* in, int* out) { out[threadIdx.x] = 2 * in[threadIdx.x]; }

int main() {
  Link* head = nullptr;
  for (int value = 1; value <= 4; ++value) {
    Link* link;
    CHECK(cudaMallocManaged(&link, sizeof(Link)));
    *link = {head, value};
    head = link;
  }
  total += 1;
  add_list<<<1, 1>>>(head);
  CHECK(cudaDeviceSynchronize());
  EXPECT(total == 111 && head->value == 5 && head->next->next->next->value == 2);

  auto registered = random_integers(48, 1000);
  int *mapped, *device_view;
  CHECK(cudaHostRegister(registered.data(), 48 * sizeof(int), cudaHostRegisterMapped));
  CHECK(cudaHostGetDevicePointer(&device_view, registered.data(), 0));
  CHECK(cudaHostAlloc(&mapped, 48 * sizeof(int), cudaHostAllocMapped));
  copy_doubled<<<1, 48>>>(device_view, mapped);
  CHECK(cudaStreamSynchronize(nullptr));
  for (int i = 0; i < 48; ++i) EXPECT(mapped[i] == 2 * registered[i]);
  CHECK(cudaHostUnregister(registered.data()));
  CHECK(cudaFreeHost(mapped));
}
