#include "ptx/lexer.hpp"

#include <algorithm>
#include <string>

#include "ptx/error.hpp"

namespace twinstep::emulator::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool continues_name(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '$'; }

}  // namespace

Lexer::Lexer(std::string_view text) : text_(text) { advance(); }

Token Lexer::next() {
  const Token token = token_;
  advance();
  return token;
}

bool Lexer::accept(std::string_view text) {
  if (token_.text != text) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail("'" + std::string(text) + "'");
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (token_.kind != kind) fail(what);
  return next().text;
}

std::string_view Lexer::skip_braces() {
  if (token_.text != "{") fail("'{'");
  const std::size_t start = cursor_;
  for (std::size_t depth = 1; depth > 0;) {
    if (cursor_ >= text_.size()) throw Error("the PTX ends inside a '{'");
    const char c = text_[cursor_];
    if (c == '"') {
      skip_string();
    } else if (c != '/' || !skip_comment()) {
      if (c == '{') ++depth;
      if (c == '}') --depth;
      ++cursor_;
    }
  }
  const std::string_view inside = text_.substr(start, cursor_ - 1 - start);
  advance();
  return inside;
}

void Lexer::skip_statement() {
  while (!accept(";")) {
    if (at_end()) fail("';'");
    advance();
  }
}

void Lexer::fail(std::string_view expected) const {
  const std::string found =
      at_end() ? "its end" : "'" + std::string(token_.text.substr(0, 60)) + "'";
  throw Error("expected " + std::string(expected) + " in the PTX, but found " + found);
}

bool Lexer::skip_comment() {
  if (at(cursor_) != '/') return false;
  if (at(cursor_ + 1) == '/') {
    cursor_ = std::min(text_.find('\n', cursor_), text_.size());
    return true;
  }
  if (at(cursor_ + 1) != '*') return false;
  const std::size_t end = text_.find("*/", cursor_ + 2);
  if (end == std::string_view::npos) throw Error("the PTX ends inside a comment");
  cursor_ = end + 2;
  return true;
}

void Lexer::skip_string() {
  for (++cursor_; at(cursor_) != '"'; cursor_ += at(cursor_) == '\\' ? 2 : 1) {
    if (cursor_ >= text_.size()) throw Error("the PTX ends inside a string");
  }
  ++cursor_;
}

void Lexer::skip_number() {
  const bool decimal = at(cursor_) != '0' || !is_letter(at(cursor_ + 1));
  while (continues_name(at(cursor_)) || at(cursor_) == '.') {
    const bool exponent = decimal && (at(cursor_) == 'e' || at(cursor_) == 'E');
    ++cursor_;
    if (exponent && (at(cursor_) == '-' || at(cursor_) == '+')) ++cursor_;
  }
}

void Lexer::advance() {
  do {
    while (cursor_ < text_.size() && static_cast<unsigned char>(text_[cursor_]) <= ' ') ++cursor_;
  } while (skip_comment());

  const std::size_t start = cursor_;
  const char first = at(cursor_);
  Token::Kind kind = Token::Kind::symbol;
  if (cursor_ >= text_.size()) {
    kind = Token::Kind::end;
  } else if (is_digit(first)) {
    kind = Token::Kind::number;
    skip_number();
  } else if (first == '"') {
    kind = Token::Kind::string;
    skip_string();
  } else if (continues_name(first) ||
             ((first == '%' || first == '.') && continues_name(at(start + 1)))) {
    kind = first == '.' ? Token::Kind::directive : Token::Kind::word;
    for (++cursor_;; ++cursor_) {
      if (at(cursor_) == ':' && at(cursor_ + 1) == ':') {
        ++cursor_;
      } else if (!continues_name(at(cursor_)) && (at(cursor_) != '.' || first == '.')) {
        break;
      }
    }
  } else {
    cursor_ += (first == '<' || first == '>') && at(start + 1) == first ? 2 : 1;
  }
  token_ = {kind, text_.substr(start, cursor_ - start)};
}

}  // namespace twinstep::emulator::ptx
