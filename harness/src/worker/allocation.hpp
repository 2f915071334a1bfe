#pragma once

#include "worker/device.hpp"
#include "worker/placement.hpp"

namespace twinstep {

/// Named, poisoned device memory. Where nothing checks bounds, it lies between two guard bands of
/// NaNs: a stray read then spoils a result, and a stray write is seen after the call.
class Allocation {
 public:
  Allocation(const Device& device, std::string name, std::size_t bytes);
  ~Allocation() { device_.release(range_.first - band_); }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  ByteRange range() const { return range_; }
  /// Only a huge stride makes a tensor span this much, and then nearly all of it is gaps.
  bool is_sparse() const { return range_.size() > largest_dense; }
  std::optional<Failure> check_bands() const;

 private:
  static constexpr std::size_t largest_dense = std::size_t{1} << 31;

  const Device& device_;
  std::string name_;
  std::size_t band_;
  ByteRange range_;
};

}  // namespace twinstep
