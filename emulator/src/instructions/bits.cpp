// Logic, shifts and bit fields.
#include <algorithm>

#include "instructions/lanewise.hpp"

namespace twinstep::emulator {
namespace {

constexpr Type b32 = Type::b32;

/// Marks a step whose first `data` source rows are moved, as the others say.
Step& as_move(Step& step, unsigned data) {
  step.flow = Flow::moves;
  step.steering = 0xFFFF << data;
  return step;
}

Type take_bits(Decoder& decoder, unsigned least) {
  const Type type = decoder.take_type();
  Decoder::require(is_integer(type) && bits_of(type) >= least);
  return type;
}

void decode_logic(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Slots result = decoder.write(decoder.operand(0), type);
  const Slots a = decoder.read(decoder.operand(1), type);
  const bool inverts = decoder.name() == "not";
  const Slots b = inverts ? Slots(a.size(), decoder.literal(truncate(all_bits, bits_of(type))))
                          : decoder.read(decoder.operand(2), type);
  const Logic logic = decoder.name() == "and"  ? Logic::conjunction
                      : decoder.name() == "or" ? Logic::disjunction
                                               : Logic::exclusive;
  for (std::size_t word = 0; word < result.size(); ++word)
    emit_logic(decoder, logic, result[word], a[word], b[word]);
}

Handler shift_handler(bool left, Type type) {
  if (bits_of(type) == 64) {
    if (left) return fast([](Wide a, Word b) { return b < 64 ? a << (b & 63) : 0; });
    if (is_signed(type)) return fast([](WideSigned a, Word b) { return a >> std::min(b, 63U); });
    return fast([](Wide a, Word b) { return b < 64 ? a >> (b & 63) : 0; });
  }
  if (left && bits_of(type) == 16)
    return plain([](Word a, Word b) { return a << std::min(b, 16U) & 0xFFFF; });
  if (left) return fast([](Word a, Word b) { return b < 32 ? a << (b & 31) : 0; });
  if (type == Type::s16)
    return plain(
        [](Word a, Word b) { return static_cast<std::int16_t>(a) >> std::min(b, 15U) & 0xFFFF; });
  if (is_signed(type)) return fast([](Signed a, Word b) { return a >> std::min(b, 31U); });
  return fast([](Word a, Word b) { return b < 32 ? a >> (b & 31) : 0; });
}

void decode_shift(Decoder& decoder) {
  const Type type = take_bits(decoder, 16);
  const bool left = decoder.name() == "shl";
  Step& step =
      as_move(decoder.compute(shift_handler(left, type), type, {type, b32}), words_of(type));
  if (left) step.form = Form::scale;
  const ptx::Operand& amount = decoder.operand(2);
  if (left && bits_of(type) == 64 && amount.kind == ptx::Operand::Kind::integer &&
      amount.bits - 1 < 31) {
    step.form = Form::wide_offset;
    step.run = fast([](Split a, Word bits) { return a << bits; });
    step.alternative = fast([](Split a, Word bits, Split c) { return (a << bits) + c; });
  }
}

void decode_funnel_shift(Decoder& decoder) {
  const bool left = decoder.require_one_of({"r", "l"}) == 1;
  const bool clamps = decoder.require_one_of({"wrap", "clamp"}) == 1;
  Decoder::require(decoder.take_type() == b32);
  const Handler wrapping =
      left ? fast([](Word a, Word b, Word c) { return b << (c & 31) | a >> 1 >> (~c & 31); })
           : fast([](Word a, Word b, Word c) { return a >> (c & 31) | b << 1 << (~c & 31); });
  const Handler clamping =
      left ? plain([](Word a, Word b, Word c) -> Word {
        return join(a, b) << std::min(c, 32U) >> 32;
      })
           : plain([](Word a, Word b, Word c) -> Word { return join(a, b) >> std::min(c, 32U); });
  as_move(decoder.compute(clamps ? clamping : wrapping, b32, {b32, b32, b32}), 2);
}

Wide extract_field(Arguments in, Mode mode) {
  const unsigned bits = bits_of(mode.type);
  const auto position = static_cast<unsigned>(in.b & 0xFF);
  const auto length = static_cast<unsigned>(in.c & 0xFF);
  if (length == 0) return 0;
  const bool negative =
      is_signed(mode.type) && (in.a >> std::min(position + length - 1, bits - 1) & 1) != 0;
  const Wide mask = position >= bits ? 0 : truncate(~Wide{0}, std::min(length, bits - position));
  return truncate((in.a >> position % 64 & mask) | (negative ? ~mask : 0), bits);
}

Wide insert_field(Arguments in, Mode mode) {
  if ((in.c & 0xFF) >= bits_of(mode.type)) return in.b;
  const Wide mask = truncate(~Wide{0}, in.d & 0xFF) << (in.c & 0xFF);
  return truncate((in.b & ~mask) | (in.a << (in.c & 0xFF) & mask), bits_of(mode.type));
}

void decode_field(Decoder& decoder) {
  const Type type = take_bits(decoder, 32);
  if (decoder.name() == "bfi") {
    as_move(decoder.compute(insert_field, {.type = type}, type, {type, type, b32, b32}), 4);
  } else if (type == Type::u32) {
    const Handler handler = fast([](Word a, Word position, Word length) {
      const Word shifted = (position & 0xFF) < 32 ? a >> (position & 31) : 0;
      return (length & 0xFF) < 32 ? shifted & ((1U << (length & 31)) - 1) : shifted;
    });
    as_move(decoder.compute(handler, type, {type, b32, b32}), 1);
  } else {
    as_move(decoder.compute(extract_field, {.type = type}, type, {type, b32, b32}), 2);
  }
}

Wide find_top_bit(Arguments in, Mode mode) {
  const unsigned bits = bits_of(mode.type);
  if (is_signed(mode.type) && sign_extend(in.a, bits) < 0) in.a = truncate(~in.a, bits);
  if (in.a == 0) return all_bits;
  const unsigned top = 63 - std::countl_zero(in.a);
  return mode.variant != 0 ? bits - 1 - top : top;
}

Wide find_nth_set(Arguments in, Mode) {
  const auto offset = static_cast<Signed>(in.c);
  if (in.b > 31) return all_bits;
  if (offset == 0) return (in.a >> in.b & 1) != 0 ? in.b : all_bits;
  WideSigned left = std::abs(WideSigned{offset});
  for (Wide position = in.b; position<32; position += offset> 0 ? 1 : -1) {
    if ((in.a >> position & 1) != 0 && --left == 0) return position;
  }
  return all_bits;
}

Wide reverse_bits(Arguments in, Mode mode) {
  Wide value = __builtin_bswap64(in.a);
  value = (value & 0x0F0F0F0F0F0F0F0F) << 4 | (value >> 4 & 0x0F0F0F0F0F0F0F0F);
  value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
  value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
  return value >> (64 - bits_of(mode.type));
}

void decode_count(Decoder& decoder) {
  const Mode mode{.type = take_bits(decoder, 32), .variant = decoder.take("shiftamt") ? 1U : 0U};
  const std::string_view name = decoder.name();
  if (name == "brev") {
    as_move(decoder.compute(reverse_bits, mode, mode.type, {mode.type}), 2);
  } else if (name == "popc" && bits_of(mode.type) == 32) {
    decoder.compute(fast([](Word a) { return std::popcount(a); }), b32, {b32});
  } else if (name == "popc") {
    decoder.compute(+[](Arguments in, Mode) -> Wide { return std::popcount(in.a); }, mode, b32,
                    {mode.type});
  } else if (name == "clz") {
    decoder.compute(
        +[](Arguments in, Mode of) -> Wide {
          return std::countl_zero(in.a) - (64 - bits_of(of.type));
        },
        mode, b32, {mode.type});
  } else {
    decoder.compute(find_top_bit, mode, b32, {mode.type});
  }
}

Wide limit_width(Wide width, Mode mode) {
  return mode.saturate ? std::min<Wide>(width, 32) : width & 31;
}

Wide make_mask(Arguments in, Mode mode) {
  return static_cast<Word>(truncate(all_bits, limit_width(in.b, mode)) << limit_width(in.a, mode));
}

Wide extend_low_bits(Arguments in, Mode mode) {
  const auto width = static_cast<unsigned>(limit_width(in.b, mode));
  if (width == 0) return 0;
  return static_cast<Word>(is_signed(mode.type) ? sign_extend(in.a, width) : truncate(in.a, width));
}

void decode_width(Decoder& decoder) {
  const Mode mode{.type = take_bits(decoder, 32),
                  .saturate = decoder.require_one_of({"wrap", "clamp"}) == 1};
  if (decoder.name() == "szext") {
    as_move(decoder.compute(extend_low_bits, mode, b32, {b32, b32}), 2);
  } else {
    decoder.compute(make_mask, mode, b32, {b32, b32});
  }
}

Word permute(Word a, Word b, Word selectors) {
  const auto byte = [&](Word selector) {
    const Word chosen = ((selector & 4) != 0 ? b : a) >> (selector & 3) * 8 & 0xFF;
    return (selector & 8) != 0 ? (chosen >> 7) * 0xFF : chosen;
  };
  return byte(selectors) | byte(selectors >> 4) << 8 | byte(selectors >> 8) << 16 |
         byte(selectors >> 12) << 24;
}

Wide permute_by_mode(Arguments in, Mode mode) {
  constexpr Word selectors[6][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  return permute(in.a, in.b, selectors[mode.variant][in.c & 3]);
}

void decode_permute(Decoder& decoder) {
  Decoder::require(decoder.take_type() == b32);
  if (const auto mode = decoder.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"})) {
    as_move(decoder.compute(permute_by_mode, {.variant = *mode}, b32, {b32, b32, b32}), 4);
  } else {
    as_move(decoder.compute(fast([](Word a, Word b, Word c) { return permute(a, b, c); }), b32,
                            {b32, b32, b32}),
            2);
  }
}

void decode_lookup(Decoder& decoder) {
  Decoder::require(decoder.take_type() == b32);
  const Handler handler = fast([](Word a, Word b, Word c, Word table) {
    const auto entry = [table](unsigned index) { return 0 - (table >> index & 1); };
    const auto pick = [](Word by, Word set, Word clear) { return (by & set) | (~by & clear); };
    return pick(a, pick(b, pick(c, entry(7), entry(6)), pick(c, entry(5), entry(4))),
                pick(b, pick(c, entry(3), entry(2)), pick(c, entry(1), entry(0))));
  });
  decoder.compute(handler, b32, {b32, b32, b32, b32}).flow = Flow::table;
}

}  // namespace

void emit_logic(Decoder& decoder, Logic logic, Slot result, Slot a, Slot b) {
  if (logic == Logic::conjunction) {
    decoder.emit(fast([](Word x, Word y) { return x & y; }), {result}, {a, b}).flow =
        Flow::conjunction;
  } else if (logic == Logic::disjunction) {
    decoder.emit(fast([](Word x, Word y) { return x | y; }), {result}, {a, b}).flow =
        Flow::disjunction;
  } else {
    decoder.emit(fast([](Word x, Word y) { return x ^ y; }), {result}, {a, b}).flow = Flow::bitwise;
  }
}

Slot emit_not(Decoder& decoder, Slot value) {
  const Slot result = decoder.scratch();
  emit_logic(decoder, Logic::exclusive, result, value, decoder.literal(all_bits));
  return result;
}

void add_bits(Opcodes& opcodes) {
  opcodes["and"] = opcodes["or"] = opcodes["xor"] = opcodes["not"] = decode_logic;
  opcodes["shl"] = opcodes["shr"] = decode_shift;
  opcodes["shf"] = decode_funnel_shift;
  opcodes["bfe"] = opcodes["bfi"] = decode_field;
  opcodes["popc"] = opcodes["clz"] = opcodes["bfind"] = opcodes["brev"] = decode_count;
  opcodes["bmsk"] = opcodes["szext"] = decode_width;
  opcodes["prmt"] = decode_permute;
  opcodes["lop3"] = decode_lookup;
  opcodes["fns"] = [](Decoder& decoder) {
    decoder.compute(find_nth_set, {.type = take_bits(decoder, 32)}, b32, {b32, b32, b32});
  };
  opcodes["cnot"] = [](Decoder& decoder) {
    const Type type = take_bits(decoder, 16);
    decoder.compute(+[](Arguments in, Mode) -> Wide { return in.a == 0 ? 1 : 0; }, {}, type,
                    {type});
  };
}

}  // namespace twinstep::emulator
