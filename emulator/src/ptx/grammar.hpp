// The rules that modules and function bodies share.
#pragma once

#include "ptx/lexer.hpp"
#include "ptx/syntax.hpp"

namespace twinstep::emulator::ptx {

/// Bounds the parser's recursion on hostile input.
inline constexpr int max_nesting = 64;

/// A literal or a constant expression.
Operand parse_constant(Lexer& lexer);
std::uint64_t parse_integer(Lexer& lexer);
/// One integer token, for directives that end at the end of their line.
std::uint32_t parse_count(Lexer& lexer);

/// The state space that the next token names.
std::optional<Space> peek_space(const Lexer& lexer);
/// From the state space to the type: `.shared .align 4 .b8`.
Variable parse_variable_head(Lexer& lexer);
/// The name, with any dimensions and initial value.
Variable parse_declarator(Lexer& lexer, Variable head);

}  // namespace twinstep::emulator::ptx
