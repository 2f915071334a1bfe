#include "results.hpp"

#include <cuda_runtime_api.h>

#include <fstream>
#include <sstream>
#include <stdexcept>

namespace twinstep::probe {
namespace {

const std::string heading = "twinstep probe results, version 1";
const std::string ending = "end\n";

}  // namespace

void check(int status, const char* what) {
  if (status == 0) return;
  const cudaError_t error = cudaGetLastError();
  throw std::runtime_error(
      std::string(what) + " failed with status " + std::to_string(status) +
      (error == cudaSuccess ? "" : std::string(": ") + cudaGetErrorString(error)));
}

Results run_probes() {
  cudaDeviceProp device = {};
  check(cudaGetDeviceProperties(&device, 0), "finding a device");
  Results results{device.name, device.major * 10 + device.minor, {}};
  for (const Family& family : all_families()) {
    if (family.architecture > results.architecture) continue;
    Words inputs;
    for (const Probe& probe : family.probes) {
      const Words own = inputs_of(probe);
      inputs.insert(inputs.end(), own.begin(), own.end());
    }
    const Words outputs = family.run(inputs);
    auto next = outputs.begin();
    for (const Probe& probe : family.probes) {
      results.by_probe[probe.name].assign(next, next + samples);
      next += samples;
    }
  }
  if (results.by_probe.empty()) {
    throw std::runtime_error(results.device + " is older than compute capability 8.0");
  }
  return results;
}

void write_results(const Results& results, const std::string& path) {
  std::ofstream file(path);
  file << heading << '\n' << results.architecture << ' ' << results.device << '\n' << std::hex;
  for (const auto& [name, words] : results.by_probe) {
    file << name << '\t';
    for (const std::uint64_t word : words) file << word << ' ';
    file << '\n';
  }
  file << ending;
  file.close();
  if (!file) throw std::runtime_error("cannot write " + path);
}

Results read_results(const std::string& path) {
  const auto fail = [&](const std::string& reason) { throw std::runtime_error(path + reason); };
  std::ifstream file(path);
  if (!file) fail(" cannot be opened");
  Results results;
  std::string line;
  if (!std::getline(file, line) || line != heading ||
      !std::getline(file >> results.architecture >> std::ws, results.device) ||
      results.architecture < Family().architecture) {
    fail(" was not written by this version's --write");
  }
  std::string name;
  while (std::getline(file, name, '\t') && std::getline(file, line)) {
    std::istringstream numbers(line);
    Words& words = results.by_probe[name];
    for (std::uint64_t word = 0; numbers >> std::hex >> word;) words.push_back(word);
    if (words.size() != samples || !line.ends_with(' ')) fail(" is damaged at '" + name + "'");
  }
  if (name != ending) fail(" is incomplete");
  return results;
}

}  // namespace twinstep::probe
