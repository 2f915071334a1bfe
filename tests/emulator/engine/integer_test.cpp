// Integer and bit instructions, against 128-bit arithmetic and the manual's bit-by-bit definitions.
#include <fmt/core.h>

#include <algorithm>

#include "exact.hpp"

namespace twinstep::emulator {
namespace {

using Integers = Engine;
using Number = __int128_t;

std::vector<Inputs> samples() {
  std::vector<Bits> edges = {0, 1, 2, 3, 7, 15, 16, 31, 32, 33, 63, 64, 255, 0x12345678};
  for (const int bits : {16, 24, 32, 64})
    edges.insert(edges.end(),
                 {Bits{1} << (bits - 1), (Bits{1} << (bits - 1)) - 1, ~Bits{0} >> (64 - bits)});
  const std::vector<Bits> random = f64.samples(1500);
  std::vector<Inputs> sets;
  for (const Bits a : edges) {
    for (const Bits b : edges)
      sets.push_back({a, b, edges[sets.size() * 7 % edges.size()], edges[sets.size() * 11 % 13]});
  }
  for (std::size_t index = 0; index + 2 < random.size(); ++index) {
    sets.push_back({random[index], random[index + 1] >> index % 64,
                    random[index + 2] >> index * 5 % 64, index % 70});
  }
  return sets;
}

Number field(Bits pattern, int bits, bool is_signed) {
  const Number value = pattern % (Number{1} << bits);
  return is_signed && value >> (bits - 1) != 0 ? value - (Number{1} << bits) : value;
}

bool bit(Bits pattern, Bits index) { return index < 64 && (pattern >> index & 1) != 0; }

Bits from_bits(int count, const std::function<bool(int)>& is_set) {
  Bits result = 0;
  for (int index = 0; index < count; ++index) result |= Bits{is_set(index)} << index;
  return result;
}

/// In the code, {0} is the width, {1} the type, and {2} twice the width.
struct Typed {
  int bits;
  bool is_signed;

  void check(const char* code,
             const std::function<Number(Number, Number, Number)>& expected) const {
    check_raw(code, [&](const Inputs& in) {
      return expected(field(in[0], bits, is_signed), field(in[1], bits, is_signed),
                      field(in[2], bits, is_signed));
    });
  }
  void check_raw(const char* code, const std::function<Bits(const Inputs&)>& expected) const {
    static const std::vector<Inputs> inputs = samples();
    expect_bits(fmt::format(fmt::runtime(code), bits,
                            fmt::format("{}{}", is_signed ? 's' : 'u', bits), 2 * bits),
                inputs, expected);
  }
  Number high(Number a, Number b) const {
    return static_cast<Number>(static_cast<__uint128_t>(a) * b >> bits);
  }
};

constexpr std::array<Typed, 6> types = {
    {{16, false}, {16, true}, {32, false}, {32, true}, {64, false}, {64, true}}};
constexpr Typed u32 = types[2];
constexpr Typed s32 = types[3];

Number saturated(Number value) { return std::clamp<Number>(value, INT32_MIN, INT32_MAX); }

TEST_F(Integers, Arithmetic) {
  for (const Typed& type : types) {
    type.check("add.{1} d{0}, a{0}, b{0}", [](Number a, Number b, Number) { return a + b; });
    type.check("sub.{1} d{0}, a{0}, b{0}", [](Number a, Number b, Number) { return a - b; });
    type.check("mul.lo.{1} d{0}, a{0}, b{0}", [](Bits a, Bits b, Bits) { return a * b; });
    type.check("mad.lo.{1} d{0}, a{0}, b{0}, c{0}",
               [](Bits a, Bits b, Bits c) { return a * b + c; });
    type.check("mul.hi.{1} d{0}, a{0}, b{0}",
               [&](Number a, Number b, Number) { return type.high(a, b); });
    type.check("mad.hi.{1} d{0}, a{0}, b{0}, c{0}",
               [&](Number a, Number b, Number c) { return type.high(a, b) + c; });
    type.check("div.{1} d{0}, a{0}, b{0}",
               [](Number a, Number b, Number) { return b == 0 ? -1 : a / b; });
    type.check("rem.{1} d{0}, a{0}, b{0}",
               [](Number a, Number b, Number) { return b == 0 ? a : a % b; });
    type.check("min.{1} d{0}, a{0}, b{0}",
               [](Number a, Number b, Number) { return std::min(a, b); });
    type.check("max.{1} d{0}, a{0}, b{0}",
               [](Number a, Number b, Number) { return std::max(a, b); });
    type.check("sad.{1} d{0}, a{0}, b{0}, c{0}",
               [](Number a, Number b, Number c) { return std::max(a - b, b - a) + c; });
    if (type.is_signed)
      type.check("abs.{1} d{0}, a{0}", [](Number a, Number, Number) { return std::max(a, -a); });
    if (type.is_signed)
      type.check("neg.{1} d{0}, a{0}", [](Number a, Number, Number) { return -a; });
    if (type.bits == 64) continue;
    type.check("mul.wide.{1} d{2}, a{0}, b{0}", [](Number a, Number b, Number) { return a * b; });
    type.check("mad.wide.{1} d{2}, a{0}, b{0}, 5",
               [](Number a, Number b, Number) { return a * b + 5; });
  }
}

TEST_F(Integers, FusedAddressArithmetic) {
  for (const Typed& type : {u32, s32}) {
    for (const char* code :
         {"mul.wide.{1} e64, a32, 16; add.s64 d64, c64, e64",
          "cvt.s64.{1} a64, a32; shl.b64 e64, a64, 4; add.s64 d64, e64, c64",
          "mov.u32 b32, 16; mul.wide.{1} e64, a32, b32; add.s64 d64, c64, e64"}) {
      type.check_raw(
          code, [&](const Inputs& in) { return field(in[0], 32, type.is_signed) * 16 + in[2]; });
    }
  }
}

TEST_F(Integers, SaturatingNarrowAndPackedForms) {
  s32.check("add.sat.s32 d32, a32, b32",
            [](Number a, Number b, Number) { return saturated(a + b); });
  s32.check("sub.sat.s32 d32, a32, b32",
            [](Number a, Number b, Number) { return saturated(a - b); });
  s32.check("mad.hi.sat.s32 d32, a32, b32, c32",
            [](Number a, Number b, Number c) { return saturated((a * b >> 32) + c); });
  s32.check("min.relu.s32 d32, a32, b32",
            [](Number a, Number b, Number) { return std::max<Number>(std::min(a, b), 0); });
  u32.check("add.u16x2 d32, a32, b32", [](Number a, Number b, Number) {
    return (a + b) % 65536 + (a / 65536 + b / 65536) * 65536;
  });
  for (const Typed& type : {u32, s32}) {
    const auto part = [&](Number word, int index, int bits) {
      return field(word >> index * bits, bits, type.is_signed);
    };
    type.check("mul24.lo.{1} d32, a32, b32",
               [&](Number a, Number b, Number) { return part(a, 0, 24) * part(b, 0, 24); });
    type.check("mad24.hi.{1} d32, a32, b32, c32", [&](Number a, Number b, Number c) {
      return (part(a, 0, 24) * part(b, 0, 24) >> 16) + c;
    });
    type.check("dp2a.hi.{1}.{1} d32, a32, b32, c32", [&](Number a, Number b, Number c) {
      return c + part(a, 0, 16) * part(b, 2, 8) + part(a, 1, 16) * part(b, 3, 8);
    });
    type.check("dp4a.{1}.{1} d32, a32, b32, c32", [&](Number a, Number b, Number c) {
      for (int index = 0; index < 4; ++index) c += part(a, index, 8) * part(b, index, 8);
      return c;
    });
    type.check("vabsdiff4.{1}.{1}.{1}.add d32, a32, b32, c32", [&](Number a, Number b, Number c) {
      for (int index = 0; index < 4; ++index)
        c += std::max(part(a, index, 8), part(b, index, 8)) -
             std::min(part(a, index, 8), part(b, index, 8));
      return c;
    });
    type.check("vadd.s32.{1}.{1}.sat d32, a32.h1, b32",
               [&](Number a, Number b, Number) { return saturated(part(a, 1, 16) + b); });
    type.check("vmax2.{1}.{1}.{1} d32.h0, a32.h01, b32, c32", [&](Number a, Number b, Number c) {
      return (c & 0xFFFF0000) | (std::max(part(a, 1, 16), part(b, 0, 16)) & 0xFFFF);
    });
    type.check("vset.{1}.{1}.ge.add d32, a32.b2, b32.b0, c32", [&](Number a, Number b, Number c) {
      return c + (part(a, 2, 8) >= part(b, 0, 8) ? 1 : 0);
    });
  }
}

TEST_F(Integers, CarriesChainIntoWiderArithmetic) {
  const std::string split = "mov.b64 {{a32, c32}}, a64; mov.b64 {{b32, e32}}, b64;";
  const std::string joined = "; mov.b64 d64, {{a32, c32}}";
  u32.check_raw((split + "add.cc.u32 a32, a32, b32; addc.u32 c32, c32, e32" + joined).c_str(),
                [](const Inputs& in) { return in[0] + in[1]; });
  u32.check_raw((split + "sub.cc.u32 a32, a32, b32; subc.u32 c32, c32, e32" + joined).c_str(),
                [](const Inputs& in) { return in[0] - in[1]; });
  u32.check_raw(
      (split + "mad.lo.cc.u32 a32, b32, e32, a32; madc.hi.u32 c32, b32, e32, c32" + joined).c_str(),
      [](const Inputs& in) { return in[0] + (in[1] >> 32) * (in[1] & 0xFFFFFFFF); });
}

TEST_F(Integers, ComparisonsLogicAndShifts) {
  for (const Typed& type : types) {
    const auto compares = [&](const std::string& relation,
                              const std::function<bool(Number, Number)>& holds) {
      type.check(("setp." + relation + ".{1} p, a{0}, b{0}; selp.b{0} d{0}, a{0}, c{0}, p").c_str(),
                 [&](Number a, Number b, Number c) { return holds(a, b) ? a : c; });
    };
    compares("eq", std::equal_to());
    compares("ne", std::not_equal_to());
    compares("lt", std::less());
    compares("le", std::less_equal());
    compares("gt", std::greater());
    compares("ge", std::greater_equal());
    type.check("setp.eq.{1} q, c{0}, 0; set.lt.xor.u32.{1} d32, a{0}, b{0}, !q",
               [](Number a, Number b, Number c) { return (a < b) != (c != 0) ? -1 : 0; });
    type.check("and.b{0} d{0}, a{0}, b{0}", [](Number a, Number b, Number) { return a & b; });
    type.check("or.b{0} d{0}, a{0}, b{0}", [](Number a, Number b, Number) { return a | b; });
    type.check("xor.b{0} d{0}, a{0}, b{0}", [](Number a, Number b, Number) { return a ^ b; });
    type.check("not.b{0} d{0}, a{0}", [](Number a, Number, Number) { return ~a; });
    type.check("cnot.b{0} d{0}, a{0}", [](Number a, Number, Number) { return a == 0; });
    const auto amount = [&](const Inputs& in) {
      return std::min<Bits>(in[1] & 0xFFFFFFFF, type.bits);
    };
    type.check_raw("shl.b{0} d{0}, a{0}, b32",
                   [&](const Inputs& in) { return __uint128_t{in[0]} << amount(in); });
    type.check_raw("shr.{1} d{0}, a{0}, b32", [&](const Inputs& in) {
      return field(in[0], type.bits, type.is_signed) >> amount(in);
    });
  }
  u32.check("shf.l.wrap.b32 d32, a32, b32, c32",
            [](Number a, Number b, Number c) { return (b << 32 | a) << c % 32 >> 32; });
  u32.check("shf.r.wrap.b32 d32, a32, b32, c32",
            [](Number a, Number b, Number c) { return (b << 32 | a) >> c % 32; });
  u32.check("shf.l.clamp.b32 d32, a32, b32, c32", [](Number a, Number b, Number c) {
    return (b << 32 | a) << std::min<Number>(c, 32) >> 32;
  });
  u32.check("shf.r.clamp.b32 d32, a32, b32, c32",
            [](Number a, Number b, Number c) { return (b << 32 | a) >> std::min<Number>(c, 32); });
  u32.check("lop3.b32 d32, a32, b32, c32, (0xF0 & 0xCC) ^ 0xAA",
            [](Number a, Number b, Number c) { return (a & b) ^ c; });
}

TEST_F(Integers, BitFields) {
  for (const Typed& type : std::span(types).last(4)) {
    const int bits = type.bits;
    const auto top = [](Number value) {
      return static_cast<int>(std::bit_width(static_cast<Bits>(value))) - 1;
    };
    type.check("popc.b{0} d32, a{0}",
               [&](Bits a, Number, Number) { return std::popcount(a << (64 - bits)); });
    type.check("clz.b{0} d32, a{0}",
               [&](Bits a, Number, Number) { return bits - 1 - top(field(a, bits, false)); });
    type.check("bfind.{1} d32, a{0}",
               [&](Number a, Number, Number) { return top(a < 0 ? ~a : a); });
    type.check("brev.b{0} d{0}, a{0}", [&](Bits a, Number, Number) {
      return from_bits(bits, [&](int index) { return bit(a, bits - 1 - index); });
    });
    type.check_raw("bfe.{1} d{0}, a{0}, b32, e32", [&](const Inputs& in) {
      const int start = in[1] % 256;
      const int length = in[3] % 256;
      const bool sign =
          type.is_signed && length > 0 && bit(in[0], std::min(start + length, bits) - 1);
      return from_bits(bits, [&](int index) {
        return index < length && start + index < bits ? bit(in[0], start + index) : sign;
      });
    });
    type.check_raw("bfi.b{0} d{0}, a{0}, c{0}, b32, e32", [&](const Inputs& in) {
      return from_bits(bits, [&](Bits index) {
        return index - in[1] % 256 < in[3] % 256 ? bit(in[0], index - in[1] % 256)
                                                 : bit(in[2], index);
      });
    });
  }
  u32.check("bmsk.wrap.b32 d32, a32, b32", [](Bits a, Bits b, Number) {
    return from_bits(32, [&](Bits index) { return index - a % 32 < b % 32; });
  });
  u32.check("szext.clamp.s32 d32, a32, b32", [](Bits a, Bits b, Number) {
    return b == 0 ? 0 : field(a, std::min<Bits>(b, 32), true);
  });
  u32.check("fns.b32 d32, a32, 4, 2", [](Bits a, Number, Number) {
    const Bits rest = a >> 4 & ((a >> 4) - 1);
    return rest == 0 ? -1 : 4 + std::countr_zero(rest);
  });
  u32.check("prmt.b32 d32, a32, b32, c32", [](Bits a, Bits b, Bits c) {
    return from_bits(32, [&](int index) {
      const Bits selector = c >> index / 8 * 4;
      return bit(b << 32 | a, selector % 8 * 8 + (bit(selector, 3) ? 7 : index % 8));
    });
  });
  u32.check("prmt.b32.f4e d32, a32, b32, c32",
            [](Bits a, Bits b, Bits c) { return (b << 32 | a) >> c % 4 * 8; });
}

TEST_F(Integers, AtomicsAndNarrowLoads) {
  const auto atomic = [](const Typed& type, const std::string& code,
                         const std::function<Number(Number, Number, Number)>& expected) {
    type.check(("st.b{0} [data+8], a{0}; atom." + code +
                "; ld.b{0} d{0}, [data+8]; xor.b{0} e{0}, e{0}, a{0}; xor.b{0} d{0}, d{0}, e{0}")
                   .c_str(),
               expected);
  };
  for (const Typed& type : std::span(types).last(4)) {
    atomic(type, "add.{1} e{0}, [data+8], b{0}", [](Number a, Number b, Number) { return a + b; });
    atomic(type, "min.{1} e{0}, [data+8], b{0}",
           [](Number a, Number b, Number) { return std::min(a, b); });
    atomic(type, "max.{1} e{0}, [data+8], b{0}",
           [](Number a, Number b, Number) { return std::max(a, b); });
    atomic(type, "xor.b{0} e{0}, [data+8], b{0}", [](Number a, Number b, Number) { return a ^ b; });
    atomic(type, "cas.b{0} e{0}, [data+8], b{0}, c{0}",
           [](Number a, Number b, Number c) { return a == b ? c : a; });
  }
  atomic(u32, "inc.u32 e32, [data+8], b32",
         [](Number a, Number b, Number) { return a >= b ? 0 : a + 1; });
  atomic(u32, "dec.u32 e32, [data+8], b32",
         [](Number a, Number b, Number) { return a == 0 || a > b ? b : a - 1; });
  u32.check("ld.s8 d64, [data+9]", [](Number, Number b, Number) { return field(b >> 8, 8, true); });
  u32.check("ld.v4.s8 {{a16, b16, d16, c16}}, [data+8]",
            [](Number, Number b, Number) { return field(b >> 16, 8, true); });
  u32.check("st.v2.u8 [data+8], {{a16, c16}}; ld.u16 d32, [data+8]",
            [](Number a, Number, Number c) { return a % 256 + c % 256 * 256; });
}

}  // namespace
}  // namespace twinstep::emulator
