#pragma once

#include "worker/device.hpp"
#include "worker/placement.hpp"
#include "worker/sparse_memory.hpp"

namespace twinstep {

/// Named, poisoned device memory. Where nothing checks bounds, it lies between two guard bands of
/// NaNs: a stray read then spoils a result, and a stray write is seen after the call.
class Allocation {
 public:
  /// If it is sparse, only the ranges that `use` is given may be touched.
  Allocation(const Device& device, std::string name, std::size_t bytes, bool sparse = false);
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  ByteRange range() const { return range_; }
  void use(ByteRange range);
  std::optional<Failure> check_bands() const;

 private:
  const Device& device_;
  std::string name_;
  std::size_t band_;
  ByteRange range_;
  /// Only on a GPU. The emulator gives any allocation its pages as they are touched.
  std::optional<SparseMemory> sparse_;
};

}  // namespace twinstep
