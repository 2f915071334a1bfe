#include "expression.hpp"

#include <core/errors.hpp>
#include <core/text.hpp>

#include <algorithm>
#include <cctype>
#include <charconv>

namespace twinstep {

class Expression::Parser {
 public:
  Parser(std::string_view source, const Resolver& resolve)
      : source_(source), rest_(source), resolve_(resolve) {}

  Expression whole() {
    Expression result = binary(0);
    if (!rest_.empty()) fail("an operator");
    return result;
  }

 private:
  [[noreturn]] void fail(std::string_view wanted) const {
    throw UsageError(text("the constraint \"{}\" needs {} {}", source_, wanted,
                          rest_.empty() ? "at its end" : text("before \"{}\"", rest_)));
  }

  bool take(std::string_view token) {
    while (!rest_.empty() && std::isspace(static_cast<unsigned char>(rest_.front())) != 0) {
      rest_.remove_prefix(1);
    }
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  Expression binary(std::size_t level) {
    static const std::vector<std::vector<std::string_view>> levels{
        {"||"}, {"&&"}, {"==", "!="}, {"<=", ">=", "<", ">"}, {"+", "-"}, {"*", "/", "%"}};
    if (level == levels.size()) return operand();
    Expression left = binary(level + 1);
    for (;;) {
      const auto op = std::find_if(levels[level].begin(), levels[level].end(),
                                   [&](std::string_view token) { return take(token); });
      if (op == levels[level].end()) return left;
      left = {*op, 0, {left, binary(level + 1)}};
    }
  }

  Expression operand() {
    if (take("!")) return {"==", 0, {operand(), constant(0)}};
    if (take("-")) return {"-", 0, {constant(0), operand()}};
    if (take("(")) {
      Expression inner = binary(0);
      if (!take(")")) fail("')'");
      return inner;
    }
    const auto in_word = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '.';
    };
    const std::string_view word(rest_.begin(),
                                std::find_if_not(rest_.begin(), rest_.end(), in_word));
    if (word.empty()) fail("a name or a number");
    rest_.remove_prefix(word.size());
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    return error == std::errc{} && end == word.data() + word.size() ? constant(number)
                                                                    : resolve_(word);
  }

  std::string_view source_;
  std::string_view rest_;
  const Resolver& resolve_;
};

Expression Expression::parse(std::string_view source, const Resolver& resolve) {
  return Parser(source, resolve).whole();
}

std::optional<std::int64_t> Expression::evaluate(const std::vector<std::int64_t>& variables) const {
  if (operands_.empty()) return op_[0] == 'v' ? variables[value_] : value_;
  const auto left = operands_[0].evaluate(variables);
  if (!left) return {};
  const std::int64_t a = *left;
  if (op_[0] == '|' && a != 0) return 1;
  if (op_[0] == '&' && a == 0) return 0;
  const auto right = operands_[1].evaluate(variables);
  if (!right) return {};
  const std::int64_t b = *right;
  const bool or_equal = op_.size() == 2 && a == b;
  std::int64_t result = 0;
  bool undefined = false;
  switch (op_[0]) {
    case '=': return a == b;
    case '!': return a != b;
    case '<': return a < b || or_equal;
    case '>': return a > b || or_equal;
    case '+': undefined = __builtin_add_overflow(a, b, &result); break;
    case '-': undefined = __builtin_sub_overflow(a, b, &result); break;
    case '*': undefined = __builtin_mul_overflow(a, b, &result); break;
    case '/':
    case '%':
      if (b == 0 || a == INT64_MIN) return {};
      return op_[0] == '/' ? a / b : a % b;
    default: return b != 0;
  }
  return undefined ? std::nullopt : std::optional(result);
}

void Expression::collect_variables(std::vector<std::size_t>& into) const {
  const auto index = static_cast<std::size_t>(value_);
  if (op_[0] == 'v' && std::find(into.begin(), into.end(), index) == into.end())
    into.push_back(index);
  for (const Expression& operand : operands_) operand.collect_variables(into);
}

}  // namespace twinstep
