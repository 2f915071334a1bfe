#include "ensemble.hpp"

#include <core/hash.hpp>

#include "loops/loops.hpp"

#include <algorithm>
#include <cmath>

namespace twinstep {
namespace {

constexpr double unit_roundoff = 0x1p-24;
/// The bound that the PTX ISA gives for tanh.approx.f32.
constexpr double hardware_tanh_error = 0x1p-11;
/// Code may flush fp32 subnormals.
constexpr double flushed_step = 0x1p-125;

/// Library functions are good to a few ulps, where arithmetic is good to half of one.
bool is_approximated(Primitive primitive) {
  return primitive >= Primitive::pow && primitive <= Primitive::cos;
}

/// The fast forms of these promise only an absolute error, of up to 2^-21.
bool has_absolute_error(Primitive primitive) {
  return primitive == Primitive::log || primitive == Primitive::sin || primitive == Primitive::cos;
}

}  // namespace

class Ensemble::Member {
 public:
  Member(Ensemble& ensemble, int number)
      : ensemble_(ensemble),
        gain_(gains[gain_index(number)]),
        correlated_(number % 2 == 0),
        faithful_(gain_ == 1 && number % 4 == 2),
        seed_(scramble(number + 1)),
        truncation_(1 + gain_ * 0x1p-11 * uniform()) {}

  Value operator()(NodeId id, Value* operands) {
    const Node& node = ensemble_.program_[id];
    const Site& site = ensemble_.sites_[id];
    const Primitive primitive = node.op->primitive;
    if (node.integer) return compute_exactly(ensemble_.program_, id, operands);

    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const bool exact = ensemble_.program_[node.inputs[i]].integer;
      if (primitive == Primitive::matmul) {
        const DType precision = ensemble_.precision_;
        operands[i] = rounded(operands[i], precision, precision == tf32 ? truncation_ : 1);
      } else if (is_arithmetic(primitive) && primitive < Primitive::sum && !exact) {
        const bool narrows = ensemble_.sites_[node.inputs[i]].host_scalar && site.stored &&
                             node.origin.phase != Phase::update;
        if (narrows && bits() % 2 == 0)
          operands[i] =
              narrowed(operands[i], *site.stored, primitive == Primitive::divide && i == 1);
        // The fast sine first divides by 2 pi, and truncates that quotient.
        const bool periodic = primitive == Primitive::sin || primitive == Primitive::cos;
        operands[i] =
            rounded(operands[i], f32, periodic ? 1 + gain_ * 4 * unit_roundoff * uniform() : 1);
      }
    }
    Value result = compute_exactly(ensemble_.program_, id, operands);
    const std::int64_t count = result.count();
    if (site.terms > 1) {
      const double growth = std::max(std::sqrt(site.terms), site.terms / 4);
      loops().accumulate(accumulation(0.5 * growth * unit_roundoff),
                         ensemble_.magnitudes_.at(id).data, result.data, count);
    }
    if (is_approximated(primitive)) {
      loops().round(rounding(2 * unit_roundoff, flushed_step, 1), result.data, result.data, count);
    }
    if (ensemble_.fast_math_ && primitive == Primitive::tanh) {
      loops().round(rounding(hardware_tanh_error, flushed_step, truncation_), result.data,
                    result.data, count);
    }
    if (ensemble_.fast_math_ && primitive == Primitive::sigmoid) {
      // As (1 + tanh(x / 2)) / 2, whose error does not shrink with the result.
      loops().accumulate(accumulation(hardware_tanh_error / 2), nullptr, result.data, count);
    }
    if (has_absolute_error(primitive)) {
      loops().accumulate(accumulation(2 * unit_roundoff), nullptr, result.data, count);
    }
    return site.stored ? store(result, *site.stored) : result;
  }

  Value store(const Value& value, DType format) {
    // Fused code stores only some of the values that unfused code does.
    if (faithful_ && bits() % 4 == 0) return value;
    Value result = rounded(value, format);
    // Only in fp16 does noise carry a value out of a range that it was well inside.
    if (format == f16) ensemble_.check_range(result, format);
    return result;
  }

 private:
  std::uint64_t bits() { return derive(seed_, draws_++); }
  double uniform() { return static_cast<double>(static_cast<std::int64_t>(bits())) * 0x1p-63; }

  Rounding rounding(double relative, double absolute, double factor) {
    return {correlated_,
            faithful_ ? 1 : 1.5 + uniform() / 2,
            gain_ * relative,
            gain_ * absolute,
            factor * (1 + gain_ * unit_roundoff * uniform()),
            static_cast<std::uint32_t>(bits())};
  }

  Accumulation accumulation(double amplitude) {
    return {correlated_, gain_ * amplitude, uniform(), static_cast<std::uint32_t>(bits())};
  }

  /// A scalar as it is in `format`. Code that divides by one may keep its reciprocal instead.
  Value narrowed(const Value& scalar, DType format, bool divisor) {
    const bool inverts = divisor && bits() % 2 == 0;
    const double exact = inverts ? 1 / *scalar.data : *scalar.data;
    Value result = load(make_array(format, {}, {&exact, 1}));
    if (inverts) *result.data = 1 / *result.data;
    // A scalar that the format cannot hold is not kept in it.
    return std::abs(*result.data / *scalar.data - 1) < 0x1p-7 ? result : scalar;
  }

  /// A broadcast value is rounded once, so that all its copies share the error.
  Value rounded(const Value& value, DType format, double factor = 1) {
    const Format traits = format_of(format);
    const Value source = dense(compact(value));
    const Value result = allocate_like(source);
    loops().round(rounding(std::ldexp(1.0, -traits.precision),
                           std::max(traits.smallest, flushed_step), factor),
                  source.data, result.data, result.count());
    return broadcast(result, value);
  }

  Ensemble& ensemble_;
  double gain_;
  bool correlated_;
  /// Rounds to the format's own grid, at most sites. Values that lie on that grid and all move by
  /// about the same amount, as in a small update, are then all rounded the same way.
  bool faithful_;
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
  /// Tensor cores may truncate to tf32, which shrinks every operand of every product alike.
  double truncation_;
};

Ensemble::Ensemble(Stage stage, const EnvelopeOptions& options, const Arrays& inputs,
                   const Arrays& outputs)
    : program_(std::move(stage), inputs),
      precision_(options.precision),
      fast_math_(options.fast_math),
      sites_(find_sites(program_, precision_, inputs, outputs)) {
  expected_ =
      run(program_, [&](NodeId id, const Value* operands) { return measure(id, operands); });
  for (std::size_t i = 0; i < expected_.size(); ++i) {
    output_dtypes_.push_back(outputs.at(program_.stage.outputs[i].name).dtype);
    if (is_floating(output_dtypes_[i])) check_range(expected_[i], output_dtypes_[i]);
  }
}

Value Ensemble::measure(NodeId id, const Value* operands) {
  const Node& node = program_[id];
  const Site& site = sites_[id];
  Value result = compute_exactly(program_, id, operands);
  if (site.stored || is_arithmetic(node.op->primitive))
    check_range(result, site.stored.value_or(f32));
  if (site.terms > 1) {
    const Value sizes[] = {absolute(operands[0]),
                           node.inputs.size() > 1 ? absolute(operands[1]) : Value{}};
    magnitudes_.emplace(id, compute_exactly(program_, id, sizes));
  }
  return result;
}

void Ensemble::check_range(const Value& value, DType format) {
  const Value elements = dense(compact(value));
  if (loops().exceeds(elements.data, elements.count(), format_of(format).largest / 4)) {
    overflowed_ = format;
  }
}

std::vector<Value> Ensemble::member(int number) {
  Member member(*this, number);
  std::vector<Value> results = run(program_, member);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const DType dtype = output_dtypes_[i];
    if (is_floating(dtype) && loses_bits(sites_[outputs()[i].node].held, dtype)) {
      results[i] = dense(member.store(results[i], dtype));
    }
  }
  return results;
}

}  // namespace twinstep
