// Extended precision, 24-bit products, sums of differences and dot products.
#include <algorithm>

#include "instructions/families.hpp"

namespace twinstep::emulator {
namespace {

enum CarryTraits : std::uint32_t { subtracts = 1, multiplies = 2, high_half = 4, gives_carry = 8 };

/// The carry comes in `d`. A borrow is a carry of 1, as PTX has it.
Wide with_carry(Arguments in, Mode mode) {
  const unsigned bits = bits_of(mode.type);
  if ((mode.variant & multiplies) != 0) {
    const auto widen = [&](Wide value) -> __uint128_t {
      return is_signed(mode.type) ? __int128_t{sign_extend(value, bits)} : value;
    };
    const __uint128_t product = widen(in.a) * widen(in.b);
    in.a = truncate(static_cast<Wide>((mode.variant & high_half) != 0 ? product >> bits : product),
                    bits);
    in.b = in.c;
  }
  const __uint128_t addend = __uint128_t{in.b} + (in.d & 1);
  const __uint128_t total = (mode.variant & subtracts) != 0 ? in.a - addend : in.a + addend;
  return (mode.variant & gives_carry) != 0 ? static_cast<Wide>(total >> bits & 1)
                                           : truncate(static_cast<Wide>(total), bits);
}

Wide narrow_product(Arguments in, Mode mode) {
  const auto factor = [&](Wide value) {
    return is_signed(mode.type) ? sign_extend(value, 24)
                                : static_cast<std::int64_t>(truncate(value, 24));
  };
  const std::int64_t product = factor(in.a) * factor(in.b) >> mode.variant;
  if (!mode.saturate) return static_cast<Word>(product + in.c);
  return static_cast<Word>(std::clamp<std::int64_t>(
      sign_extend(product, 32) + sign_extend(in.c, 32), INT32_MIN, INT32_MAX));
}

void decode_narrow_product(Decoder& decoder) {
  const Mode mode{.type = decoder.take_type(),
                  .saturate = decoder.take("sat"),
                  .variant = decoder.require_one_of({"lo", "hi"}) * 16};
  Decoder::require(mode.type == Type::s32 || mode.type == Type::u32);
  if (decoder.name() == "mul24") {
    decoder.compute(narrow_product, mode, mode.type, {mode.type, mode.type});
  } else {
    decoder.compute(narrow_product, mode, mode.type, {mode.type, mode.type, mode.type});
  }
}

Wide sum_of_difference(Arguments in, Mode mode) {
  const unsigned bits = bits_of(mode.type);
  const bool less =
      is_signed(mode.type) ? sign_extend(in.a, bits) < sign_extend(in.b, bits) : in.a < in.b;
  return truncate(in.c + (less ? in.b - in.a : in.a - in.b), bits);
}

/// `variant` is 0 for four bytes of `a`, or else 1 plus the half of `b` that its two halves meet.
Wide dot_product(Arguments in, Mode mode) {
  const auto element = [](Wide word, unsigned index, unsigned bits, Type type) {
    return is_signed(type) ? static_cast<Wide>(sign_extend(word >> index * bits, bits))
                           : truncate(word >> index * bits, bits);
  };
  const unsigned count = mode.variant == 0 ? 4 : 2;
  for (unsigned index = 0; index < count; ++index) {
    in.c += element(in.a, index, 32 / count, mode.type) *
            element(in.b, index + (mode.variant == 2 ? 2 : 0), 8, mode.from);
  }
  return static_cast<Word>(in.c);
}

void decode_dot_product(Decoder& decoder) {
  Mode mode{.type = decoder.take_type(), .from = decoder.take_type()};
  if (decoder.name() == "dp2a") mode.variant = 1 + decoder.require_one_of({"lo", "hi"});
  decoder.compute(dot_product, mode, Type::b32, {Type::b32, Type::b32, Type::b32});
}

}  // namespace

void decode_with_carry(Decoder& decoder) {
  Mode mode{.type = decoder.take_type()};
  Decoder::require(is_integer(mode.type) && bits_of(mode.type) >= 32);
  const std::string_view name = decoder.name();
  if (name.starts_with("sub")) mode.variant = subtracts;
  if (name.starts_with("mad"))
    mode.variant = multiplies | (decoder.require_one_of({"lo", "hi"}) * high_half);
  std::vector<Slots> arguments(4);
  for (std::size_t index = 0; index < (name.starts_with("mad") ? 3U : 2U); ++index) {
    arguments[index] = decoder.read(decoder.operand(index + 1), mode.type);
  }
  if (name.ends_with('c')) arguments[3] = {decoder.carry()};
  const std::optional<Slot> carry =
      decoder.take("cc") ? std::optional(decoder.scratch()) : std::nullopt;
  if (carry)
    decoder.emit_scalar(with_carry, {.type = mode.type, .variant = mode.variant | gives_carry},
                        {*carry}, arguments);
  decoder.emit_scalar(with_carry, mode, decoder.write(decoder.operand(0), mode.type), arguments);
  if (carry) decoder.copy(decoder.carry(), *carry);
}

void add_integer_extras(Opcodes& opcodes) {
  opcodes["addc"] = opcodes["subc"] = opcodes["madc"] = decode_with_carry;
  opcodes["mul24"] = opcodes["mad24"] = decode_narrow_product;
  opcodes["dp2a"] = opcodes["dp4a"] = decode_dot_product;
  opcodes["sad"] = [](Decoder& decoder) {
    const Type type = decoder.take_type();
    Decoder::require(is_integer(type));
    decoder.compute(sum_of_difference, {.type = type}, type, {type, type, type});
  };
}

}  // namespace twinstep::emulator
