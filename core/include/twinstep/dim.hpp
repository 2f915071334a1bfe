// Sizes that remember how they were computed.
#pragma once

#include <twinstep/detail/inline_vector.hpp>

#include <cstdint>
#include <type_traits>

namespace twinstep {
namespace detail {
struct DimAccess;
}

/// A size in a reference: its value in this case, and its expression over the drawn sizes.
class Dim {
 public:
  Dim() : Dim(0) {}
  template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  Dim(Integer literal) : value_(checked(static_cast<std::int64_t>(literal))), expression_(-1) {}

  /// The plain number. The graph records that it holds only for this value.
  std::int64_t value() const;

 private:
  friend struct detail::DimAccess;
  [[noreturn]] static void throw_too_large(std::int64_t value);
  static std::int32_t checked(std::int64_t value) {
    if (value != static_cast<std::int32_t>(value)) throw_too_large(value);
    return static_cast<std::int32_t>(value);
  }

  std::int32_t value_;
  std::int32_t expression_;
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
/// Integer division. For a real quotient, write `1.0 / d`.
Dim operator/(Dim a, Dim b);
Dim operator%(Dim a, Dim b);

// The graph records that it holds only where the comparison comes out the same way.
bool operator==(Dim a, Dim b);
bool operator!=(Dim a, Dim b);
bool operator<(Dim a, Dim b);
bool operator<=(Dim a, Dim b);
bool operator>(Dim a, Dim b);
bool operator>=(Dim a, Dim b);

inline constexpr std::size_t max_rank = 8;

using Shape = detail::InlineVector<Dim, max_rank>;

/// Axis numbers. A negative one counts from the end.
using Axes = detail::InlineVector<int, max_rank>;

}  // namespace twinstep
