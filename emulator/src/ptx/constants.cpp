// Literals and constant expressions.
#include <bit>
#include <charconv>
#include <string>

#include "numeric/formats.hpp"
#include "ptx/error.hpp"
#include "ptx/grammar.hpp"

namespace twinstep::emulator::ptx {
namespace {

using Kind = Operand::Kind;

Operand literal(Kind kind, std::uint64_t bits) {
  Operand operand;
  operand.kind = kind;
  operand.bits = bits;
  return operand;
}

template <class Value, class... Base>
Value convert(std::string_view digits, Base... base) {
  Value value{};
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, value, base...);
  if (result.ec != std::errc() || result.ptr != end) {
    throw Error("'" + std::string(digits.substr(0, 60)) + "' is not a number in PTX");
  }
  return value;
}

Operand parse_number(std::string_view text) {
  if (text.size() > 1 && text.back() == 'U') text.remove_suffix(1);
  if (text.size() > 2 && text[0] == '0') {
    const std::string_view digits = text.substr(2);
    switch (text[1] | ' ') {
      case 'f': return literal(Kind::float32, convert<std::uint32_t>(digits, 16));
      case 'd': return literal(Kind::float64, convert<std::uint64_t>(digits, 16));
      case 'x': return literal(Kind::integer, convert<std::uint64_t>(digits, 16));
      case 'b': return literal(Kind::integer, convert<std::uint64_t>(digits, 2));
      default: break;
    }
  }
  if (text.find_first_of(".eE") != std::string_view::npos) {
    return literal(Kind::float64, std::bit_cast<std::uint64_t>(convert<double>(text)));
  }
  return literal(Kind::integer, convert<std::uint64_t>(text, text[0] == '0' ? 8 : 10));
}

/// 0 for a token that is no binary operator.
int precedence(std::string_view symbol) {
  if (symbol == "*" || symbol == "/" || symbol == "%") return 6;
  if (symbol == "+" || symbol == "-") return 5;
  if (symbol == "<<" || symbol == ">>") return 4;
  if (symbol == "&") return 3;
  if (symbol == "^") return 2;
  return symbol == "|" ? 1 : 0;
}

std::uint64_t apply(char symbol, std::uint64_t a, std::uint64_t b) {
  if ((symbol == '/' || symbol == '%') && b == 0) throw Error("a PTX constant divides by zero");
  const auto signed_a = static_cast<std::int64_t>(a);
  switch (symbol) {
    case '*': return a * b;
    case '/': return b == ~std::uint64_t{0} ? 0 - a : signed_a / static_cast<std::int64_t>(b);
    case '%': return a % b;
    case '+': return a + b;
    case '-': return a - b;
    case '<': return a << (b & 63);
    case '>': return signed_a >> (b & 63);
    case '&': return a & b;
    case '^': return a ^ b;
    default: return a | b;
  }
}

Operand parse_expression(Lexer& lexer, int weakest, int depth);

Operand parse_unary(Lexer& lexer, int depth) {
  if (depth > max_nesting) throw Error("a PTX constant is nested too deeply");
  if (lexer.accept("+")) return parse_unary(lexer, depth + 1);
  if (lexer.accept("~")) return literal(Kind::integer, ~parse_unary(lexer, depth + 1).bits);
  if (lexer.accept("-")) {
    const Operand value = parse_unary(lexer, depth + 1);
    if (value.kind == Kind::integer) return literal(Kind::integer, 0 - value.bits);
    const int sign = value.kind == Kind::float32 ? 31 : 63;
    return literal(value.kind, value.bits ^ std::uint64_t{1} << sign);
  }
  if (lexer.accept("(")) {
    Operand value = parse_expression(lexer, 1, depth + 1);
    lexer.expect(")");
    return value;
  }
  if (lexer.accept("WARP_SZ")) return literal(Kind::integer, 32);
  return parse_number(lexer.expect(Token::Kind::number, "a number"));
}

Operand parse_expression(Lexer& lexer, int weakest, int depth) {
  Operand left = parse_unary(lexer, depth);
  while (precedence(lexer.peek().text) >= weakest) {
    const std::string_view symbol = lexer.next().text;
    const Operand right = parse_expression(lexer, precedence(symbol) + 1, depth + 1);
    if (left.kind != Kind::integer || right.kind != Kind::integer) {
      throw Error("floating-point constant expressions in PTX are not supported");
    }
    left.bits = apply(symbol[0], left.bits, right.bits);
  }
  return left;
}

}  // namespace

Operand parse_constant(Lexer& lexer) { return parse_expression(lexer, 1, 0); }

std::uint64_t parse_integer(Lexer& lexer) {
  const Operand value = parse_constant(lexer);
  if (value.kind != Kind::integer) throw Error("expected an integer in the PTX, but found a float");
  return value.bits;
}

std::uint32_t parse_count(Lexer& lexer) {
  return static_cast<std::uint32_t>(
      parse_number(lexer.expect(Token::Kind::number, "a number")).bits);
}

std::uint64_t literal_bits(const Operand& value, Type type) {
  if (type == Type::pred) return value.bits != 0 ? 0xFFFFFFFF : 0;
  const bool exact = (value.kind == Kind::float32 && bits_of(type) == 32) ||
                     (value.kind == Kind::float64 && bits_of(type) == 64);
  if (exact) return value.bits;
  if (value.kind == Kind::integer && type != Type::f32 && type != Type::f64) {
    return truncate(value.bits, bits_of(type));
  }
  auto number = static_cast<double>(static_cast<std::int64_t>(value.bits));
  if (value.kind == Kind::float32) number = decode(value.bits, formats::f32);
  if (value.kind == Kind::float64) number = decode(value.bits, formats::f64);
  if (bits_of(type) == 64) return std::bit_cast<std::uint64_t>(number);
  if (bits_of(type) == 32) return encode(number, formats::f32);
  return encode(number, type == Type::bf16 ? formats::bf16 : formats::f16);
}

}  // namespace twinstep::emulator::ptx
