// A probe is one instruction, or one library call, run on many inputs. Its rule says how far two
// correct devices may differ. The list of probes needs no device.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace twinstep::probe {

using Words = std::vector<std::uint64_t>;

/// How to read a 64-bit word: as plain bits, or as one or more numbers side by side.
enum class Format { bits, f16, bf16, tf32, f32, f64 };

/// Two numbers agree if both are NaN, if their bits are equal, or if they are finite and at most
/// `absolute + relative * magnitude` apart.
struct Rule {
  Format format = Format::bits;
  double relative = 0;
  double absolute = 0;
};

enum class Range {
  everything,  ///< Edge values in all pairs, then seeded ones.
  unit,        ///< Finite, of magnitude from 2^-9 to 1.
};

struct Inputs {
  Format format = Format::bits;
  Range range = Range::everything;
};

struct Probe {
  std::string name;
  Inputs inputs;
  Rule rule;
};

/// Results that each probe gives.
constexpr int samples = 768;
constexpr int operands = 3;

struct Family {
  std::string name;
  int architecture = 80;  ///< The oldest that can run it.
  std::vector<Probe> probes;
  /// Takes `operands * samples` words for each probe, and gives `samples` words for each.
  std::function<Words(const Words&)> run;
};

std::vector<Family> all_families();

/// The probe's first operands, then its second, then its third. The same on every machine.
Words inputs_of(const Probe& probe);

/// Throws std::runtime_error unless `status` is a CUDA library's code for success.
void check(int status, const char* what);

}  // namespace twinstep::probe
