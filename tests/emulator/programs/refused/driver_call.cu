// LINK: cuda
// REFUSED: cuInit
#include <cuda.h>

int main() { return cuInit(0); }
