// Trains the bundled `gpt2` step on a small text. It links the runtime, and none of the harness.
// With no GPU:  twinstep exec -- build/bin/train_gpt2 bf16 60
#include <twinstep/trainer.hpp>

#include "recipe.hpp"

#include <cstdio>

int main(int count, char** words) try {
  if (count != 3 && count != 5) {
    std::fputs(
        "usage: train_gpt2 fp32|bf16 STEPS [KERNEL FOLDER]\n"
        "The last step dumps each call of KERNEL into FOLDER.\n",
        stderr);
    return 2;
  }
  const auto precision = std::string(words[1]) == "fp32" ? twinstep::f32 : twinstep::bf16;
  const int steps = std::stoi(words[2]);

  twinstep::Trainer trainer("gpt2", precision, {recipe::choices.begin(), recipe::choices.end()});
  for (const std::string& name : trainer.params()) {
    const twinstep::DeviceTensor tensor = trainer.tensor(name);
    trainer.write(name, recipe::first_values(name, tensor.dim(), tensor.numel()));
  }

  for (int step = 1; step <= steps; ++step) {
    trainer.write("tokens", recipe::windows(step, 0));
    trainer.write("labels", recipe::windows(step, 1));
    trainer.zero_grad();
    if (step == steps && count == 5) trainer.dump(words[3], words[4]);
    trainer.forward_backward();
    trainer.update();
    std::printf("step %d: loss %.5f\n", step, trainer.read("loss").front());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "train_gpt2: %s\n", error.what());
  return 1;
}
