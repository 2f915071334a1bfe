// The real number formats of cuBLAS. A double holds a value of any of them exactly.
#pragma once

#include <library_types.h>

#include <cstddef>
#include <cstdint>

#include "emulator/work.hpp"

namespace twinstep::blas {

/// A number, with the uninitialised read that it was computed from, if any.
struct Value {
  double number = 0;
  emulator::Origin origin = emulator::Origin::defined;
};

inline emulator::Origin either(emulator::Origin first, emulator::Origin second) {
  return first != emulator::Origin::defined ? first : second;
}

inline Value operator+(Value a, Value b) {
  return {a.number + b.number, either(a.origin, b.origin)};
}
inline Value operator-(Value a, Value b) {
  return {a.number - b.number, either(a.origin, b.origin)};
}
inline Value operator*(Value a, Value b) {
  return {a.number * b.number, either(a.origin, b.origin)};
}

/// As BLAS scales: a zero factor gives zero without looking at the value.
inline Value scaled(Value factor, Value value) {
  return factor.number == 0 ? Value{0, factor.origin} : factor * value;
}

/// Refuses the formats that the emulator lacks, such as the complex ones.
std::size_t size_of(cudaDataType type);
const char* name_of(cudaDataType type);

inline bool is_fp8(cudaDataType type) { return type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2; }
inline bool is_16_bit(cudaDataType type) { return type == CUDA_R_16F || type == CUDA_R_16BF; }

/// `step` is in elements. Loading leaves the origins as they are.
void load_numbers(cudaDataType type, const void* first, std::int64_t step, std::int64_t count,
                  Value* values);
/// Rounds to nearest. Eight-bit formats saturate.
void store_numbers(cudaDataType type, void* first, std::int64_t step, std::int64_t count,
                   const Value* values);

/// Rounds each number to what `type` can hold.
void round_numbers(cudaDataType type, std::int64_t count, Value* values);
/// Rounds to 10 bits of mantissa, ties away from zero, as `cvt.rna.tf32.f32` does.
void round_to_tf32(std::int64_t count, Value* values);

inline Value rounded(cudaDataType type, Value value) {
  round_numbers(type, 1, &value);
  return value;
}

}  // namespace twinstep::blas
