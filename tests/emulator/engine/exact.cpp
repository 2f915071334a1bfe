#include "exact.hpp"

#include <fmt/core.h>

#include <cmath>

namespace twinstep::emulator {
namespace {

Bits next_random() {
  static Bits state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return state ^ state >> 29;
}

std::string describe(const std::string& code, const Inputs& in) {
  return fmt::format("{} on {:#x}, {:#x}, {:#x}, {:#x}", code, in[0], in[1], in[2], in[3]);
}

}  // namespace

double FloatType::flushed(double number) const {
  return std::abs(number) < std::ldexp(1, 2 - max_exponent()) ? std::copysign(0, number) : number;
}

double FloatType::value(Bits pattern, bool flush) const {
  const Bits hidden = Bits{1} << (precision - 1);
  const Bits fraction = pattern % hidden;
  const auto field = static_cast<int>(pattern / hidden % (Bits{2} * max_exponent()));
  double size = std::ldexp(static_cast<double>(field == 0 ? 2 * fraction : hidden + fraction),
                           field - max_exponent() - precision + 2);
  if (field == 2 * max_exponent() - 1) size = fraction == 0 ? INFINITY : NAN;
  const double number = (pattern >> (bits - 1) & 1) != 0 ? -size : size;
  return flush ? flushed(number) : number;
}

std::vector<Bits> FloatType::samples(std::size_t random) const {
  const Bits unit = Bits{1} << (precision - 1);
  const Bits sign = Bits{1} << (bits - 1);
  const Bits one = (max_exponent() - 1) * unit;
  const Bits infinity = sign - unit;
  std::vector<Bits> patterns;
  for (const Bits edge :
       {Bits{0}, Bits{1}, unit / 2, unit - 1, unit, unit + 1, one - unit, one - 1, one, one + 1,
        one + unit / 2, one + unit + unit / 4, one - precision * unit, one + 15 * unit,
        infinity - 1, infinity, infinity + 1, sign - 1}) {
    patterns.insert(patterns.end(), {edge, edge | sign});
  }
  for (std::size_t index = 0; index < random; ++index) {
    const Bits any = next_random() >> (64 - bits);
    patterns.push_back(
        index % 2 == 0 ? any : (any & ~infinity) | (one - 4 * unit + next_random() % 12 * unit));
  }
  return patterns;
}

std::vector<Inputs> FloatType::sample_sets() const {
  const std::vector<Bits> edges = samples(0);
  std::vector<Inputs> sets;
  for (const Bits a : edges) {
    for (const Bits b : edges) sets.push_back({a, b, edges[next_random() % edges.size()], 0});
  }
  const std::vector<Bits> all = samples(4000);
  for (std::size_t index = 0; index + 4 < all.size(); ++index)
    sets.push_back({all[index], all[index + 2], all[index + 4], 0});
  return sets;
}

int exact_copy(mpfr_ptr result, mpfr_srcptr a, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t mode) {
  return mpfr_set(result, a, mode);
}

double rounded(const FloatType& type, mpfr_rnd_t mode, const Exact& function, long double a,
               double b, double c) {
  mpfr_t x, y, z, result;
  mpfr_inits2(128, x, y, z, static_cast<mpfr_ptr>(nullptr));
  mpfr_init2(result, type.precision);
  mpfr_set_ld(x, a, MPFR_RNDN);
  mpfr_set_d(y, b, MPFR_RNDN);
  mpfr_set_d(z, c, MPFR_RNDN);
  const int direction = function(result, x, y, z, mode);
  const mpfr_exp_t least = mpfr_get_emin();
  const mpfr_exp_t most = mpfr_get_emax();
  mpfr_set_emin(4 - type.max_exponent() - type.precision);
  mpfr_set_emax(type.max_exponent());
  mpfr_subnormalize(result, mpfr_check_range(result, direction, mode), mode);
  mpfr_set_emin(least);
  mpfr_set_emax(most);
  const double value = mpfr_get_d(result, MPFR_RNDN);
  mpfr_clears(x, y, z, result, static_cast<mpfr_ptr>(nullptr));
  return value;
}

void expect_floats(const std::string& code, const FloatType& type, std::span<const Inputs> inputs,
                   const std::function<double(const Inputs&)>& expected) {
  const std::vector<Bits> results = evaluate(code, inputs);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const double wanted = expected(inputs[index]);
    const double actual = type.value(results[index]);
    if (std::isnan(wanted) ? std::isnan(actual)
                           : wanted == actual && std::signbit(wanted) == std::signbit(actual))
      continue;
    FAIL() << describe(code, inputs[index]) << fmt::format(" gives {:a}, not {:a}", actual, wanted);
  }
}

void expect_bits(const std::string& code, std::span<const Inputs> inputs,
                 const std::function<Bits(const Inputs&)>& expected) {
  const std::vector<Bits> results = evaluate(code, inputs);
  const int unused = code.find("d64") != code.npos ? 0 : code.find("d32") != code.npos ? 32 : 48;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Bits wanted = expected(inputs[index]) << unused >> unused;
    if (results[index] != wanted)
      FAIL() << describe(code, inputs[index])
             << fmt::format(" gives {:#x}, not {:#x}", results[index], wanted);
  }
}

}  // namespace twinstep::emulator
