// Givens rotations, plain and modified: finding them and applying them.
#include <cmath>

#include "cublas/vectors.hpp"

namespace twinstep::cublas {
namespace {

using blas::Argument;
using blas::Elements;
using blas::rounded;
using blas::run_routine;
using blas::Value;
using emulator::Use;

Scalar entry_of(Scalar parameters, std::size_t index) {
  blas::require(parameters.pointer != nullptr, "param is null");
  return {static_cast<const char*>(parameters.pointer) + index * blas::size_of(parameters.type),
          parameters.type};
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

/// The weights `d` and the coordinate `x` after a modified rotation, with its flag and matrix.
struct ModifiedRotation {
  double d[2];
  double x;
  double flag;
  double h[2][2];
};

/// Finds H with H * (x, y) = (x', 0), and weights that keep d1 * x^2 + d2 * y^2 for every vector.
ModifiedRotation modified_rotation(double d1, double d2, double x, double y) {
  const double first = d1 * x * x;
  const double second = d2 * y * y;
  if (d1 >= 0 && d2 * y == 0) return {{d1, d2}, x, -2, {{1, 0}, {0, 1}}};
  if (d1 < 0 || first + second <= 0) return {{0, 0}, 0, -1, {}};
  if (first > std::abs(second)) {
    const double growth = 1 + second / first;
    return {{d1 / growth, d2 / growth}, x * growth, 0, {{1, d2 * y / (d1 * x)}, {-y / x, 1}}};
  }
  const double growth = 1 + first / second;
  return {{d2 / growth, d1 / growth}, y * growth, 1, {{d1 * x / (d2 * y), 1}, {-1, x / y}}};
}

/// Moves powers of 4096 between each weight and its row, to keep the weights near 1.
void rescale(ModifiedRotation& rotation) {
  for (int row = 0; row < 2 && rotation.flag != -2; ++row) {
    double& weight = rotation.d[row];
    while (std::isnormal(weight) && (std::abs(weight) <= 0x1p-24 || std::abs(weight) >= 0x1p24)) {
      const double factor = std::abs(weight) < 1 ? 0x1p-12 : 0x1p12;
      weight /= factor * factor;
      for (double& entry : rotation.h[row]) entry *= factor;
      if (row == 0) rotation.x *= factor;
      rotation.flag = -1;
    }
  }
}

}  // namespace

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
  std::vector<Argument> arguments = {argument("x", n, x, Use::read_write),
                                     argument("y", n, y, Use::read_write)};
  for (std::size_t i = 0; i < 5; ++i) {
    arguments.push_back(argument(handle, "param", entry_of(parameters, i)));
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

void rotmg(const Handle& handle, Scalar d1, Scalar d2, Scalar x1, Scalar y1, Scalar parameters) {
  std::vector<Argument> arguments = {
      result_of(handle, "d1", d1, Use::read_write), result_of(handle, "d2", d2, Use::read_write),
      result_of(handle, "x1", x1, Use::read_write), argument(handle, "y1", y1)};
  for (std::size_t i = 0; i < 5; ++i)
    arguments.push_back(result_of(handle, "param", entry_of(parameters, i)));
  run_routine(handle.stream, std::move(arguments), [](Elements& elements) {
    const auto origin = (elements[0][0] + elements[1][0] + elements[2][0] + elements[3][0]).origin;
    ModifiedRotation found = modified_rotation(elements[0][0].number, elements[1][0].number,
                                               elements[2][0].number, elements[3][0].number);
    rescale(found);
    const double numbers[] = {found.d[0],   found.d[1],    found.x,       0,
                              found.flag,   found.h[0][0], found.h[1][0], found.h[0][1],
                              found.h[1][1]};
    for (std::size_t i = 0; i < elements.size(); ++i) elements[i][0] = {numbers[i], origin};
  });
}

}  // namespace twinstep::cublas
