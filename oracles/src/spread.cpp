#include "spread.hpp"

#include <core/text.hpp>

#include "ensemble.hpp"
#include "loops/loops.hpp"

#include <algorithm>
#include <cmath>

namespace twinstep {
namespace {

constexpr double slope_sigmas = 8;
/// Rounding to nearest has no bias, and truncation has half an ulp.
constexpr double most_bias = 0.3;
/// A total may be this many times as far off as that of any member.
constexpr double total_limit = 4;
/// Keeps sigma above 0, and below anything that an fp32 step could act on.
constexpr double sigma_floor = 0x1p-100;
/// fp64 rounds 2^29 times finer than fp32. A result this far below sigma is fp64's own residue of
/// terms that cancel exactly, and sigma is then the rounding of those terms.
constexpr double truly_zero = 0x1p-20;

}  // namespace

Spread::Spread(Value expected, DType dtype, double last_rounding)
    : expected_(std::move(expected)),
      count_(expected_.count()),
      dtype_(dtype),
      format_(format_of(dtype)),
      last_rounding_(last_rounding) {}

void Spread::test_total(const std::vector<double>& rounding) {
  total_floor_ = sigma_floor;
  for (const double distance : rounding) *total_floor_ += distance;
}

double Spread::leeway(std::size_t index) const {
  if (last_rounding_ == 0) return 0;
  const double reach = std::abs(expected_.data[index]) + element_limit * sigma_[index];
  return std::isfinite(reach) ? last_rounding_ * ulp(format_, reach) : 0;
}

double Spread::excess(std::size_t index, double value) const {
  const double whole = deviation(index, value);
  return last_rounding_ == 0 ? whole : whole - std::clamp(whole, -leeway(index), leeway(index));
}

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
  loops().tally(expected_.data, result.data, squares.data(), largest_.data(), expected_.count());
  if (total_floor_ && is_valid_choice(member))
    largest_total_ = std::max(largest_total_, std::abs(total(result.data)));
  if (member < members_per_chunk) {
    first_chunk_.push_back(result);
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
  if (members_[1] == 0) {
    weigh();
    for (const Value& result : first_chunk_)
      slope_squares_ += std::pow(slope(result.data) / gains[0], 2);
    slopes_ = members_[0];
    if (slopes_ == members_per_chunk) first_chunk_.clear();
  } else {
    weights_are_stale_ = true;
  }
}

void Spread::weigh() {
  weights_.resize(count_);
  // An element that no member moves is exact. The element test covers it, and its weight would
  // drown all others.
  auto [sum, sum_of_squares] = loops().weigh(expected_.data, nullptr, sigma_.data(),
                                             2 * sigma_floor, weights_.data(), expected_.count());
  // fp32 arithmetic has biases that no member knows, so a sigma of bias is let through. Those are
  // far too small to show in 16 bits.
  if (element_size(dtype_) == 2 && last_rounding_ == 0) {
    double one_ulp = 0;  // The slope of an error of one ulp in every element.
    for (std::size_t i = 0; i < count_; ++i)
      one_ulp += weights_[i] == 0 ? 0 : std::abs(weights_[i]) * ulp(format_, expected_.data[i]);
    sum = std::min(sum, most_bias * one_ulp);
  }
  slope_floor_ = std::max(0.25 * std::sqrt(sum_of_squares), 0.125 * sum);
  signal_ = sum_of_squares;
  largest_slope_ = 0;
  slope_squares_ = 0;
  slopes_ = 0;
  weights_are_stale_ = false;
}

double Spread::slope(const double* values) const {
  return loops().project(expected_.data, values, weights_.data(), expected_.count());
}

double Spread::slope_limit() const {
  const double typical = std::max(std::sqrt(slope_squares_ / slopes_), slope_floor_);
  return std::max(slope_sigmas * typical, largest_slope_);
}

double Spread::total(const double* values) const {
  double sum = 0;
  for (std::size_t i = 0; i < count_; ++i) sum += deviation(i, values[i]);
  return sum;
}

double Spread::total_share(const std::vector<double>& values) const {
  if (!total_floor_) return 0;
  const double share =
      std::abs(total(values.data())) / (*total_floor_ + total_limit * largest_total_);
  return std::isfinite(share) ? share : 0;
}

double Spread::element_share(std::size_t index, double value) const {
  if (!std::isfinite(sigma_[index])) return 0;
  const double share = std::abs(excess(index, value)) / (element_limit * sigma_[index]);
  return std::isnan(share) ? HUGE_VAL : share;
}

double Spread::error_share(const std::vector<double>& values) const {
  // Each element is moved as far towards the expected one as the last rounding explains.
  std::vector<double> moved(last_rounding_ == 0 ? 0 : count_);
  for (std::size_t i = 0; i < moved.size(); ++i)
    moved[i] =
        std::isfinite(expected_.data[i]) ? expected_.data[i] + excess(i, values[i]) : values[i];
  const double* judged = moved.empty() ? values.data() : moved.data();
  const double share = std::max(
      total_share(values),
      loops().furthest(expected_.data, judged, sigma_.data(), expected_.count()) / element_limit);
  const double limit = slope_limit();
  // A test that could not see a scale error of 100% would only measure the tails of the noise.
  return signal_ > limit ? std::max(share, std::abs(slope(judged)) / limit) : share;
}

std::optional<double> Spread::smallest_noticed() const {
  if (!is_floating(dtype_)) return {};
  const double one_ulp = std::ldexp(1.0, 1 - format_.precision);
  if (signal_ > slope_limit()) return slope_limit() / signal_ + last_rounding_ * one_ulp;
  double smallest = 1;
  for (std::size_t i = 0; i < count_; ++i)
    smallest = std::min(smallest, element_limit * sigma_[i] / std::abs(expected_.data[i]));
  return smallest < 1 ? std::optional(smallest + one_ulp) : std::nullopt;
}

std::optional<double> Spread::smallest_noticed(const std::vector<double>& before) const {
  std::vector<double> widened(last_rounding_ == 0 ? 0 : count_);
  for (std::size_t i = 0; i < widened.size(); ++i)
    widened[i] = sigma_[i] + 2 * leeway(i) / element_limit;
  // The mean of the changes in sigmas, each weighted by itself, is steadier than the largest.
  const auto [sum, sum_of_squares] =
      loops().weigh(expected_.data, before.data(), (widened.empty() ? sigma_ : widened).data(),
                    2 * sigma_floor, nullptr, expected_.count());
  const double smallest = element_limit * sum / sum_of_squares;
  return smallest < 1 ? std::optional(smallest) : std::nullopt;
}

bool Spread::is_unbounded() const {
  return count_ > 0 && std::none_of(sigma_.begin(), sigma_.end(),
                                    [](double sigma) { return std::isfinite(sigma); });
}

bool Spread::has_gaps() const {
  return !std::all_of(sigma_.begin(), sigma_.end(),
                      [](double sigma) { return std::isfinite(sigma); });
}

bool Spread::is_undefined() const {
  return is_unbounded() && std::none_of(expected_.data, expected_.data + count_,
                                        [](double value) { return std::isfinite(value); });
}

bool Spread::is_too_wide() const {
  if (is_unbounded()) return true;
  bool zero = true;
  for (std::size_t i = 0; i < count_; ++i) {
    if (element_share(i, 0) > 1) return false;
    zero = zero && !(std::abs(expected_.data[i]) > truly_zero * sigma_[i]);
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
  if (difference.wrong == 0 && total_share(values) > 1) {
    difference.note =
        text("each element could come from some choice at a tie, but their sum is off by {:.7g}",
             total(values.data()));
  } else if (difference.wrong == 0) {
    difference.scale = 1 + slope(values.data()) / signal_;
  }
  difference.index = coordinates({expected_.sizes, expected_.sizes + expected_.rank},
                                 static_cast<std::int64_t>(shown));
  difference.expected = expected_.data[shown];
  difference.actual = values[shown];
  difference.allowed = element_limit * sigma_[shown] + leeway(shown);
  difference.elements = static_cast<std::int64_t>(count_);
  return difference;
}

std::vector<double> Spread::allowed() const {
  std::vector<double> distances = doubt();
  for (std::size_t i = 0; i < count_; ++i) distances[i] += leeway(i);
  return distances;
}

std::vector<double> Spread::doubt() const {
  std::vector<double> distances = sigma_;
  for (double& distance : distances)
    distance = std::isnan(distance) ? HUGE_VAL : distance * element_limit;
  return distances;
}

}  // namespace twinstep
