// nvcc's default runtime is linked into the program, where nothing can take its place.
// BUILD: -cudart=static
// REFUSED: -cudart shared
#include <cuda_runtime.h>

int main() { return cudaDeviceSynchronize(); }
