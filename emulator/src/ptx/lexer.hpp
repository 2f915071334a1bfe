#pragma once

#include <cstdint>
#include <string_view>

namespace twinstep::emulator::ptx {

struct Token {
  enum class Kind : std::uint8_t { end, word, directive, number, string, symbol };
  Kind kind = Kind::end;
  std::string_view text;
};

/// Splits PTX into tokens, with one of look-ahead. A word keeps its dots (`ld.shared::cta.f32`,
/// `%tid.x`); a directive ends at the next dot.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  const Token& peek() const { return token_; }
  bool at_end() const { return token_.kind == Token::Kind::end; }
  Token next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);

  /// At a `{`: moves past the matching `}` and returns what lies between them.
  std::string_view skip_braces();
  /// Moves past the next `;`.
  void skip_statement();

  [[noreturn]] void fail(std::string_view expected) const;

 private:
  char at(std::size_t index) const { return index < text_.size() ? text_[index] : '\0'; }
  bool skip_comment();
  void skip_string();
  void skip_number();
  void advance();

  std::string_view text_;
  std::size_t cursor_ = 0;
  Token token_;
};

}  // namespace twinstep::emulator::ptx
