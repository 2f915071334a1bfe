// Times whole bf16 steps of a bundled target on a GPU, and prints the median in milliseconds.
//   bench_step TARGET WARM_UPS STEPS NAME=VALUE...
#include <twinstep/trainer.hpp>

#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>

namespace {

constexpr int no_gpu = 77;

void fill(twinstep::Trainer& trainer, int vocabulary) {
  std::mt19937 random(1);
  std::normal_distribution<double> small(0, 0.02);
  for (const std::string& name : trainer.params()) {
    std::vector<double> values(trainer.tensor(name).numel(), name.ends_with("bias") ? 0 : 1);
    if (trainer.tensor(name).dim() > 1)
      std::generate(values.begin(), values.end(), [&] { return small(random); });
    trainer.write(name, values);
  }
  for (const char* name : {"tokens", "labels"}) {
    std::vector<double> values(trainer.tensor(name).numel());
    std::generate(values.begin(), values.end(), [&] { return random() % vocabulary; });
    trainer.write(name, values);
  }
}

}  // namespace

int main(int count, char** words) try {
  if (int gpus = 0; cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) return no_gpu;
  if (count < 4) return 0;
  std::map<std::string, double> sizes;
  for (const std::string& word : std::vector<std::string>(words + 4, words + count))
    sizes[word.substr(0, word.find('='))] = std::stod(word.substr(word.find('=') + 1));
  twinstep::Trainer trainer(words[1], twinstep::bf16, {sizes.begin(), sizes.end()});
  fill(trainer, static_cast<int>(sizes.at("V")));

  std::vector<double> times;
  for (int step = -std::stoi(words[2]); step < std::stoi(words[3]); ++step) {
    const auto start = std::chrono::steady_clock::now();
    trainer.zero_grad();
    trainer.forward_backward();
    trainer.update();
    if (!std::isfinite(trainer.read("loss").front()))
      throw std::runtime_error("the loss is not finite");
    if (step >= 0)
      times.push_back(
          std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
              .count());
  }
  std::sort(times.begin(), times.end());
  std::printf("%f\n", times.at(times.size() / 2));
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_step: %s\n", error.what());
  return 1;
}
