// Runs a target in a program of your own, with none of the harness.
#pragma once

#include <twinstep/kernel.hpp>

#include <map>

namespace twinstep {

/// Every error is a std::runtime_error.
class Trainer {
 public:
  /// The target and its reference must be linked in. `choices` gives sizes, flags, options and
  /// hyperparameters, which may lie outside the reference's domain, and as "seed" that of dropout.
  /// All work goes to `stream`.
  Trainer(std::string_view target, DType precision, const std::map<std::string, Argument>& choices,
          CUstream_st* stream = nullptr);
  ~Trainer();
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  std::vector<std::string> params() const;
  /// A tensor of the reference, in the contract's dtype. It starts as zeros.
  DeviceTensor tensor(std::string_view name);
  /// Keeps a tensor in your own dense memory from now on.
  void bind(std::string_view name, void* first);
  /// Both wait for the stream. Writing a parameter also writes its master copy.
  void write(std::string_view name, const std::vector<double>& values);
  std::vector<double> read(std::string_view name);
  /// A hyperparameter, or "step": the number of the next update, which otherwise counts from 1.
  void set(std::string_view name, double value);

  void zero_grad();
  void forward_backward();
  void update();
  void step();
  void evaluate();

  /// The next of those four writes the arguments and results of each call of a kernel to
  /// FOLDER/KERNEL-N.safetensors, for `twinstep import`.
  void dump(std::string_view kernel, std::string folder);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// For code that has no Trainer: waits for the device, and writes tensors, numbers and options to
/// a safetensors file for `twinstep import`.
void dump(const std::string& path, const std::map<std::string, Argument>& arguments);

}  // namespace twinstep
