// A build step: asks the toolkit's own runtime for the name and description of each error, which
// needs no GPU, so that the stand-in words them exactly as that version does.
#include <cuda_runtime_api.h>

#include <fstream>
#include <iomanip>
#include <string_view>

int main(int count, char** arguments) {
  if (count != 2) return 2;
  std::ofstream file(arguments[1]);
  for (int code = cudaSuccess; code <= cudaErrorUnknown; ++code) {
    const auto error = static_cast<cudaError_t>(code);
    if (!std::string_view(cudaGetErrorName(error)).starts_with("cuda")) continue;
    file << '{' << code << ", " << std::quoted(cudaGetErrorName(error)) << ", "
         << std::quoted(cudaGetErrorString(error)) << "},\n";
  }
  file.close();
  return file ? 0 : 1;
}
