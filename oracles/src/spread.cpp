#include "spread.hpp"

#include "ensemble.hpp"

#include <algorithm>
#include <cmath>

namespace twinstep {
namespace {

constexpr double slope_limit = 8;
/// Keeps sigma above 0, and below anything that an fp32 step could act on.
constexpr double sigma_floor = 0x1p-100;
/// fp64 rounds 2^29 times finer than fp32. A result this far below sigma is fp64's own residue of
/// terms that cancel exactly, and sigma is then the rounding of those terms.
constexpr double truly_zero = 0x1p-20;

}  // namespace

Spread::Spread(Value expected) : expected_(std::move(expected)), count_(expected_.count()) {}

double Spread::deviation(std::size_t index, double value) const {
  // Equal infinities do not differ.
  return value == expected_.data[index] ? 0 : value - expected_.data[index];
}

void Spread::add(int member, const Value& result) {
  if (weights_are_stale_) weigh();
  const int gain = gain_index(member);
  ++members_[gain];
  std::vector<double>& squares = squares_[gain];
  squares.resize(count_);
  largest_.resize(count_);
  for (std::size_t i = 0; i < count_; ++i) {
    const double d = deviation(i, result.data[i]);
    squares[i] += d * d;
    largest_[i] = std::max(largest_[i], std::abs(d));
  }
  if (weights_.empty()) {
    unweighed_.push_back(result);
  } else {
    const double own = slope(result.data);
    slope_squares_ += std::pow(own / gains[gain], 2);
    largest_slope_ = std::max(largest_slope_, std::abs(own));
    ++slopes_;
  }
}

void Spread::settle() {
  sigma_.resize(count_);
  const double scale = 1 / (members_[0] * gains[0] * gains[0]);
  for (std::size_t i = 0; i < count_; ++i)
    sigma_[i] = std::sqrt(squares_[0][i] * scale) + sigma_floor;
  for (std::size_t i = 0; members_[1] > 0 && i < count_; ++i) {
    const double plain = std::sqrt(squares_[1][i] / members_[1]) / gains[1];
    // An event that few members meet is a jump of its full size, whatever their gain.
    sigma_[i] = std::isnan(plain) ? plain : std::max({sigma_[i], plain, largest_[i] / 8});
  }
  if (weights_.empty()) {
    weigh();
    for (const Value& result : unweighed_)
      slope_squares_ += std::pow(slope(result.data) / gains[0], 2);
    slopes_ = static_cast<int>(unweighed_.size());
    unweighed_.clear();
  } else {
    weights_are_stale_ = true;
  }
}

void Spread::weigh() {
  weights_.resize(count_);
  double sum = 0;
  double sum_of_squares = 0;
  for (std::size_t i = 0; i < count_; ++i) {
    const double sigmas = expected_.data[i] / sigma_[i];
    // An element that no member moves is exact. The element test covers it, and its weight would
    // drown all others.
    const bool counts = std::isfinite(sigmas) && sigma_[i] > 2 * sigma_floor;
    weights_[i] = counts ? sigmas / sigma_[i] : 0;
    sum += counts ? std::abs(sigmas) : 0;
    sum_of_squares += counts ? sigmas * sigmas : 0;
  }
  slope_floor_ = std::max(0.25 * std::sqrt(sum_of_squares), 0.125 * sum);
  signal_ = sum_of_squares;
  largest_slope_ = 0;
  slope_squares_ = 0;
  slopes_ = 0;
  weights_are_stale_ = false;
}

double Spread::slope(const double* values) const {
  double sum = 0;
  for (std::size_t i = 0; i < count_; ++i) {
    const double term = (values[i] - expected_.data[i]) * weights_[i];
    sum += std::isfinite(term) ? term : 0;
  }
  return sum;
}

double Spread::element_share(std::size_t index, double value) const {
  if (!std::isfinite(sigma_[index])) return 0;
  const double share = std::abs(deviation(index, value)) / (element_limit * sigma_[index]);
  return std::isnan(share) ? HUGE_VAL : share;
}

double Spread::error_share(const std::vector<double>& values) const {
  double share = 0;
  for (std::size_t i = 0; i < count_; ++i) share = std::max(share, element_share(i, values[i]));
  const double typical = std::max(std::sqrt(slope_squares_ / slopes_), slope_floor_);
  const double limit = std::max(slope_limit * typical, largest_slope_);
  // A test that could not see a scale error of 100% would only measure the tails of the noise.
  return signal_ > limit ? std::max(share, std::abs(slope(values.data())) / limit) : share;
}

bool Spread::is_undefined() const {
  return std::none_of(sigma_.begin(), sigma_.end(),
                      [](double sigma) { return std::isfinite(sigma); });
}

bool Spread::is_too_wide() const {
  bool zero = true;
  for (std::size_t i = 0; i < count_; ++i) {
    const double share = element_share(i, 0);
    if (share > 1) return false;
    zero = zero && share * element_limit <= truly_zero;
  }
  return !zero && error_share(std::vector<double>(count_)) <= 1;
}

Difference Spread::explain(const std::vector<double>& values) const {
  Difference difference;
  std::size_t shown = 0;
  for (std::size_t i = 0; i < count_; ++i) {
    const double share = element_share(i, values[i]);
    if (difference.wrong == 0 && share > element_share(shown, values[shown])) shown = i;
    if (share > 1) ++difference.wrong;
  }
  if (difference.wrong == 0) {
    difference.scale = 1 + slope(values.data()) / signal_;
  }
  difference.index = coordinates({expected_.sizes, expected_.sizes + expected_.rank},
                                 static_cast<std::int64_t>(shown));
  difference.expected = expected_.data[shown];
  difference.actual = values[shown];
  difference.allowed = element_limit * sigma_[shown];
  difference.elements = static_cast<std::int64_t>(count_);
  return difference;
}

std::vector<double> Spread::allowed() const {
  std::vector<double> distances = sigma_;
  for (double& distance : distances)
    distance = std::isnan(distance) ? HUGE_VAL : distance * element_limit;
  return distances;
}

}  // namespace twinstep
