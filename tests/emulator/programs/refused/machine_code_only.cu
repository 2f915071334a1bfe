// BUILD: -gencode=arch=compute_80,code=sm_80
// REFUSED: PTX
#include <cuda_runtime.h>

__global__ void nothing() {}

int main() { nothing<<<1, 1>>>(); }
