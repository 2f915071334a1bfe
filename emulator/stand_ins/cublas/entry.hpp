// Every routine is exported twice: with `int` sizes, and with 64-bit ones under the suffix `_64`.
// The files named entry_*.cpp are therefore compiled twice, and only pass their arguments on.
#pragma once

#include "cublas/handle.hpp"

#ifdef TWINSTEP_WIDE_INDICES
using Index = std::int64_t;
#define ENTRY(name) cublasStatus_t name##_64
#else
using Index = int;
#define ENTRY(name) cublasStatus_t name
#endif

template <typename Stored>
constexpr cudaDataType type_of = CUDA_R_32F;
template <>
inline constexpr cudaDataType type_of<double> = CUDA_R_64F;
template <>
inline constexpr cudaDataType type_of<__half> = CUDA_R_16F;
template <>
inline constexpr cudaDataType type_of<__nv_bfloat16> = CUDA_R_16BF;
