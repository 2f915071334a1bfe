#include "cublas/vectors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "blas/routine.hpp"

namespace twinstep::cublas {
namespace {

using blas::Argument;
using blas::Elements;
using blas::rounded;
using blas::run_routine;
using blas::Value;
using emulator::Use;

Argument argument(const char* name, std::int64_t n, Vector vector, Use use = Use::read) {
  return {blas::vector_of(name, vector.data, vector.type, n, vector.increment), use};
}

/// The routines of one vector treat an increment that is not positive as an empty vector.
Argument lone_argument(std::int64_t n, Vector x, Use use = Use::read) {
  return argument("x", x.increment > 0 ? n : 0, x, use);
}

Argument argument(const Handle& handle, const char* name, Scalar scalar) {
  return {handle.scalar(name, scalar.pointer, scalar.type)};
}

Argument result_of(const Handle& handle, const char* name, Scalar scalar, Use use = Use::write) {
  return blas::result_of(name, const_cast<void*>(scalar.pointer), scalar.type,
                         handle.scalars_on_device(), use);
}

/// Data of 16 or 32 bits is computed in single precision, and doubles in double precision.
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

/// Replaces each pair `(x, y)` by its product with the matrix `{{h11, h12}, {h21, h22}}`.
void transform_pairs(Elements& elements, Value h11, Value h12, Value h21, Value h22,
                     cudaDataType execution) {
  for (std::size_t i = 0; i < elements[0].size(); ++i) {
    const Value x = elements[0][i];
    const Value y = elements[1][i];
    elements[0][i] = rounded(execution, h11 * x + rounded(execution, h12 * y));
    elements[1][i] = rounded(execution, h21 * x + rounded(execution, h22 * y));
  }
}

}  // namespace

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

void rot(const Handle& handle, std::int64_t n, Vector x, Vector y, Scalar c, Scalar s,
         cudaDataType execution) {
  require_types(x.type, {y.type, c.type}, {execution});
  run_routine(handle.stream,
              {argument("x", n, x, Use::read_write), argument("y", n, y, Use::read_write),
               argument(handle, "c", c), argument(handle, "s", s)},
              [=](Elements& elements) {
                const Value cosine = elements[2][0];
                const Value sine = elements[3][0];
                transform_pairs(elements, cosine, sine, Value{} - sine, cosine, execution);
              });
}

void rotm(const Handle& handle, std::int64_t n, Vector x, Vector y, Scalar parameters,
          cudaDataType execution) {
  require_types(x.type, {y.type}, {execution});
  blas::require(parameters.pointer != nullptr, "param is null");
  std::vector<Argument> arguments = {argument("x", n, x, Use::read_write),
                                     argument("y", n, y, Use::read_write)};
  for (std::size_t i = 0; i < 5; ++i) {
    const char* entry =
        static_cast<const char*>(parameters.pointer) + i * blas::size_of(parameters.type);
    arguments.push_back(argument(handle, "param", {entry, parameters.type}));
  }
  run_routine(handle.stream, std::move(arguments), [=](Elements& elements) {
    // The flag says which entries are implied: -2 all, -1 none, 0 the diagonal, 1 the others.
    const double flag = elements[2][0].number;
    if (flag == -2) return;
    transform_pairs(elements, flag == 0 ? Value{1} : elements[3][0],
                    flag > 0 ? Value{1} : elements[5][0], flag > 0 ? Value{-1} : elements[4][0],
                    flag == 0 ? Value{1} : elements[6][0], execution);
  });
}

void rotg(const Handle& handle, Scalar a, Scalar b, Scalar c, Scalar s) {
  run_routine(
      handle.stream,
      {result_of(handle, "a", a, Use::read_write), result_of(handle, "b", b, Use::read_write),
       result_of(handle, "c", c), result_of(handle, "s", s)},
      [](Elements& elements) {
        const double x = elements[0][0].number;
        const double y = elements[1][0].number;
        const auto origin = (elements[0][0] + elements[1][0]).origin;
        const bool x_leads = std::abs(x) > std::abs(y);
        const double radius = std::copysign(std::hypot(x, y), x_leads ? x : y);
        const double cosine = radius == 0 ? 1 : x / radius;
        const double sine = radius == 0 ? 0 : y / radius;
        // One number from which both can be recovered.
        const double packed = x_leads || radius == 0 ? sine : cosine == 0 ? 1 : 1 / cosine;
        elements = {{{radius, origin}}, {{packed, origin}}, {{cosine, origin}}, {{sine, origin}}};
      });
}

}  // namespace twinstep::cublas
