#pragma once

#include "worker/placement.hpp"

namespace twinstep {

/// A GPU's addresses, with memory only where it is asked for. An access elsewhere faults.
///
/// Managed memory would be simpler, but several jobs would together ask for more than the GPU has,
/// which can hang it.
class SparseMemory {
 public:
  /// The process must have started its CUDA context.
  explicit SparseMemory(std::size_t bytes);
  ~SparseMemory();
  SparseMemory(const SparseMemory&) = delete;
  SparseMemory& operator=(const SparseMemory&) = delete;

  char* first() const { return whole_.first; }
  /// Puts memory behind the pages that `range` touches, and returns those that had none.
  std::vector<ByteRange> back(ByteRange range);

 private:
  std::size_t page_ = 0;
  ByteRange whole_;
  std::vector<ByteRange> mapped_;
};

}  // namespace twinstep
