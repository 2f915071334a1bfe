// PTX's types and state spaces.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace twinstep::emulator {

// clang-format off
enum class Type : std::uint8_t {
  pred, b1, b8, b16, b32, b64, b128,
  u2, u4, u8, u16, u32, u64,
  s2, s4, s8, s16, s32, s64,
  u16x2, s16x2,
  f16, f16x2, bf16, bf16x2, tf32, f32, f64, e4m3, e5m2, e4m3x2, e5m2x2,
};

struct TypeFacts {
  std::string_view name;
  unsigned bits;
};

/// In the order of `Type`. A predicate is held as a word of all ones or all zeros.
inline constexpr std::array<TypeFacts, 32> type_facts = {{
  {"pred", 32}, {"b1", 1}, {"b8", 8}, {"b16", 16}, {"b32", 32}, {"b64", 64}, {"b128", 128},
  {"u2", 2}, {"u4", 4}, {"u8", 8}, {"u16", 16}, {"u32", 32}, {"u64", 64},
  {"s2", 2}, {"s4", 4}, {"s8", 8}, {"s16", 16}, {"s32", 32}, {"s64", 64},
  {"u16x2", 32}, {"s16x2", 32},
  {"f16", 16}, {"f16x2", 32}, {"bf16", 16}, {"bf16x2", 32}, {"tf32", 32}, {"f32", 32}, {"f64", 64},
  {"e4m3", 8}, {"e5m2", 8}, {"e4m3x2", 16}, {"e5m2x2", 16},
}};
// clang-format on

constexpr unsigned bits_of(Type type) { return type_facts[static_cast<std::size_t>(type)].bits; }
constexpr unsigned bytes_of(Type type) { return (bits_of(type) + 7) / 8; }
constexpr unsigned words_of(Type type) { return (bits_of(type) + 31) / 32; }
constexpr bool is_signed(Type type) { return type >= Type::s2 && type <= Type::s64; }
constexpr bool is_float(Type type) { return type >= Type::f16; }
constexpr bool is_half(Type type) { return type >= Type::f16 && type <= Type::bf16x2; }
constexpr bool is_half_pair(Type type) { return type == Type::f16x2 || type == Type::bf16x2; }

/// Signed, unsigned or untyped bits, from 8 to 64 of them.
constexpr bool is_integer(Type type) {
  return type > Type::pred && type <= Type::s64 && bits_of(type) >= 8 && bits_of(type) <= 64;
}

constexpr std::optional<Type> type_named(std::string_view name) {
  for (std::size_t index = 0; index < type_facts.size(); ++index) {
    if (type_facts[index].name == name) return static_cast<Type>(index);
  }
  return std::nullopt;
}

enum class Space : std::uint8_t { generic, global, shared, local, constant, parameter, registers };

}  // namespace twinstep::emulator
