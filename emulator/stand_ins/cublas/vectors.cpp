#include "cublas/vectors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace twinstep::cublas {
namespace {

using blas::Argument;
using blas::Elements;
using blas::run_routine;
using blas::Value;
using emulator::Use;

/// The routines of one vector treat an increment that is not positive as an empty vector.
Argument lone_argument(std::int64_t n, Vector x, Use use = Use::read) {
  return argument("x", x.increment > 0 ? n : 0, x, use);
}

/// Adds in a tree, as parallel code does.
Value sum(std::vector<Value> terms, cudaDataType execution) {
  blas::round_numbers(execution, static_cast<std::int64_t>(terms.size()), terms.data());
  while (terms.size() > 1) {
    const std::size_t kept = (terms.size() + 1) / 2;
    for (std::size_t i = kept; i < terms.size(); ++i) terms[i - kept] = terms[i - kept] + terms[i];
    terms.resize(kept);
    blas::round_numbers(execution, static_cast<std::int64_t>(kept), terms.data());
  }
  return terms.empty() ? Value{} : terms[0];
}

/// Scaling by a power of two keeps the squares in range, and changes no rounding.
Value norm(std::vector<Value> values, cudaDataType execution) {
  double largest = 0;
  for (const Value& value : values) largest = std::max(largest, std::abs(value.number));
  const int exponent = largest > 0 && std::isfinite(largest) ? std::ilogb(largest) : 0;
  for (Value& value : values) {
    value.number = std::scalbn(value.number, -exponent);
    value.number *= value.number;
  }
  const Value squares = sum(std::move(values), execution);
  return {std::scalbn(std::sqrt(squares.number), exponent), squares.origin};
}

}  // namespace

void require_types(cudaDataType data, std::initializer_list<cudaDataType> same_as_data,
                   std::initializer_list<cudaDataType> same_as_execution) {
  const bool single = blas::is_16_bit(data) || data == CUDA_R_32F;
  const cudaDataType execution = single ? CUDA_R_32F : CUDA_R_64F;
  bool supported = single || data == CUDA_R_64F;
  for (const cudaDataType type : same_as_data) supported &= type == data;
  for (const cudaDataType type : same_as_execution) supported &= type == execution;
  if (supported) return;
  blas::decline(fmt::format("the other types do not go with data of {}", blas::name_of(data)));
}

void copy(const Handle& handle, std::int64_t n, Vector x, Vector y) {
  if (x.type != y.type) blas::decline("x and y have different types");
  run_routine(handle.stream, {argument("x", n, x), argument("y", n, y, Use::write)},
              [](Elements& elements) { elements[1] = elements[0]; });
}

void exchange(const Handle& handle, std::int64_t n, Vector x, Vector y) {
  if (x.type != y.type) blas::decline("x and y have different types");
  run_routine(handle.stream,
              {argument("x", n, x, Use::read_write), argument("y", n, y, Use::read_write)},
              [](Elements& elements) { elements[0].swap(elements[1]); });
}

void scal(const Handle& handle, std::int64_t n, Scalar alpha, Vector x, cudaDataType execution) {
  require_types(x.type, {}, {alpha.type, execution});
  run_routine(handle.stream,
              {lone_argument(n, x, Use::read_write), argument(handle, "alpha", alpha)},
              [](Elements& elements) {
                for (Value& value : elements[0]) value = elements[1][0] * value;
              });
}

void axpy(const Handle& handle, std::int64_t n, Scalar alpha, Vector x, Vector y,
          cudaDataType execution) {
  require_types(x.type, {y.type}, {alpha.type, execution});
  run_routine(
      handle.stream,
      {argument("x", n, x), argument("y", n, y, Use::read_write), argument(handle, "alpha", alpha)},
      [](Elements& elements) {
        for (std::size_t i = 0; i < elements[0].size(); ++i) {
          elements[1][i] = scaled(elements[2][0], elements[0][i]) + elements[1][i];
        }
      });
}

void dot(const Handle& handle, std::int64_t n, Vector x, Vector y, Scalar result,
         cudaDataType execution) {
  require_types(x.type, {y.type, result.type}, {execution});
  run_routine(handle.stream,
              {argument("x", n, x), argument("y", n, y), result_of(handle, "result", result)},
              [=](Elements& elements) {
                std::vector<Value>& terms = elements[0];
                for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = terms[i] * elements[1][i];
                elements[2][0] = sum(std::move(terms), execution);
              });
}

void asum(const Handle& handle, std::int64_t n, Vector x, Scalar result, cudaDataType execution) {
  require_types(x.type, {result.type == execution ? x.type : result.type}, {execution});
  run_routine(handle.stream, {lone_argument(n, x), result_of(handle, "result", result)},
              [=](Elements& elements) {
                for (Value& value : elements[0]) value.number = std::abs(value.number);
                elements[1][0] = sum(std::move(elements[0]), execution);
              });
}

void nrm2(const Handle& handle, std::int64_t n, Vector x, Scalar result, cudaDataType execution) {
  require_types(x.type, {result.type}, {execution});
  run_routine(
      handle.stream, {lone_argument(n, x), result_of(handle, "result", result)},
      [=](Elements& elements) { elements[1][0] = norm(std::move(elements[0]), execution); });
}

void index_of(const Handle& handle, Extreme extreme, std::int64_t n, Vector x, Scalar result) {
  require_types(x.type, {}, {});
  const double sign = extreme == Extreme::largest ? 1 : -1;
  run_routine(handle.stream, {lone_argument(n, x), result_of(handle, "result", result)},
              [=](Elements& elements) {
                Value& index = elements[1][0];
                double best = 0;
                for (std::size_t i = 0; i < elements[0].size(); ++i) {
                  index.origin = blas::either(index.origin, elements[0][i].origin);
                  const double score = sign * std::abs(elements[0][i].number);
                  if (i > 0 && !(score > best)) continue;
                  best = score;
                  index.number = static_cast<double>(i + 1);
                }
              });
}

}  // namespace twinstep::cublas
