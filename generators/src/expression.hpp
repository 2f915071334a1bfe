// The language of constraints: C's integer arithmetic, comparisons and logic, over names.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace twinstep {

class Expression {
 public:
  /// Gives the meaning of a name.
  using Resolver = std::function<Expression(std::string_view)>;

  /// Throws UsageError for bad syntax.
  static Expression parse(std::string_view source, const Resolver& resolve);
  static Expression constant(std::int64_t value) { return {"number", value}; }
  static Expression variable(std::size_t index) {
    return {"variable", static_cast<std::int64_t>(index)};
  }

  /// Nothing after a division by zero or an overflow.
  std::optional<std::int64_t> evaluate(const std::vector<std::int64_t>& variables) const;
  void collect_variables(std::vector<std::size_t>& into) const;

 private:
  class Parser;
  Expression(std::string_view op, std::int64_t value, std::vector<Expression> operands = {})
      : op_(op), value_(value), operands_(std::move(operands)) {}

  std::string_view op_;
  std::int64_t value_;
  std::vector<Expression> operands_;
};

}  // namespace twinstep
