// Routines that are simple enough to work on whole copies of their arguments: all but the products.
#pragma once

#include <functional>
#include <vector>

#include "blas/matrix.hpp"

namespace twinstep::blas {

struct Argument {
  Matrix matrix;
  emulator::Use use = emulator::Use::read;
  /// For a scalar result that goes to the host. The call then waits for it.
  void* host_result = nullptr;
};

/// A scalar that the routine writes, on the side that the pointer mode says. With
/// `Use::read_write` it is also read.
Argument result_of(const char* name, void* pointer, cudaDataType type, bool on_device,
                   emulator::Use use = emulator::Use::write);

/// The elements of each argument, column by column.
using Elements = std::vector<std::vector<Value>>;

/// Enqueues the current call: reads the arguments, lets `compute` change them, writes the outputs.
void run_routine(cudaStream_t stream, std::vector<Argument> arguments,
                 std::function<void(Elements&)> compute);

/// `c = alpha * a + beta * b`. A matrix whose factor is zero need not exist.
void add_matrices(cudaStream_t stream, const Matrix& alpha, Matrix a, const Matrix& beta, Matrix b,
                  const Matrix& c, cudaDataType scale_type);

}  // namespace twinstep::blas
