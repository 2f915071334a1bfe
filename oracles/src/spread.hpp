// How far the members stray from one expected tensor, and the tests that follow from it.
#pragma once

#include <core/verdict.hpp>

#include "value.hpp"

namespace twinstep {

/// An element fails beyond this many sigmas.
inline constexpr double element_limit = 12;

class Spread {
 public:
  explicit Spread(Value expected);

  void add(int member, const Value& result);
  /// Works out sigma from the members so far. The methods below use it.
  void settle();

  /// The error of `values` as a share of what is allowed. Beyond 1, they fail.
  double error_share(const std::vector<double>& values) const;
  /// Whether the reference, or some member, gives no number for any element.
  bool is_undefined() const;
  /// Whether all zeros would pass, though the expected values are not truly zero.
  bool is_too_wide() const;

  /// For values whose share is above 1.
  Difference explain(const std::vector<double>& values) const;
  std::vector<double> allowed() const;

 private:
  double deviation(std::size_t index, double value) const;
  double element_share(std::size_t index, double value) const;
  /// The error's component along the expected tensor, weighted as the slope test weights it.
  double slope(const double* values) const;
  void weigh();

  Value expected_;
  std::size_t count_;
  int members_[2] = {};
  std::vector<double> squares_[2];
  std::vector<double> largest_;
  std::vector<double> sigma_;

  /// The first chunk, kept until there is a sigma to weigh it by.
  std::vector<Value> unweighed_;
  /// expected / sigma^2, by the sigma that was known when the latest members were added.
  std::vector<double> weights_;
  bool weights_are_stale_ = false;
  double slope_floor_ = 0;
  /// The slope of all zeros, which is that of a scale error of 100%.
  double signal_ = 0;
  double largest_slope_ = 0;
  double slope_squares_ = 0;
  int slopes_ = 0;
};

}  // namespace twinstep
