#pragma once

#include <cublas_v2.h>

#include "fixture.hpp"

constexpr cublasOperation_t plain = CUBLAS_OP_N;
constexpr cublasOperation_t flipped = CUBLAS_OP_T;

class CublasTest : public StandInTest {
 protected:
  CublasTest() { EXPECT_OK(cublasCreate(&handle)); }
  ~CublasTest() override { cublasDestroy(handle); }

  cublasHandle_t handle = nullptr;
  const float one = 1;
  const float zero = 0;
};
