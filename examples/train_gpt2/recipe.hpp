// What the example trains: a text, the model's sizes, and its first weights.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <string>
#include <vector>

namespace recipe {

inline const std::string text =
    "the slow model is short and right. the fast model is long and nearly right. "
    "run them side by side, step by step, and see where the two of them part. "
    "the first wrong number is near the first wrong line. ";

/// A token is a letter's place in this.
inline const std::string alphabet = "abcdefghijklmnopqrstuvwxyz .,";

inline constexpr int batch = 4, length = 24;

inline const std::map<std::string, double> choices{
    {"B", batch}, {"T", length}, {"V", 32},    {"L", 2},        {"H", 2},
    {"D", 32},    {"F", 128},    {"lr", 4e-3}, {"beta2", 0.95}, {"max_norm", 1}};

/// Windows of the text, moved on by `shift`: 0 for the tokens of a step, and 1 for its labels.
inline std::vector<double> windows(int step, int shift) {
  std::vector<double> tokens;
  for (int row = 0; row < batch; ++row) {
    for (int column = 0; column < length; ++column) {
      const std::size_t place = (step * batch + row) * 37 + column + shift;
      tokens.push_back(static_cast<double>(alphabet.find(text[place % text.size()])));
    }
  }
  return tokens;
}

/// Matrices start small, the weights of norms at 1, and biases at 0.
inline std::vector<double> first_values(const std::string& name, int rank, std::size_t count) {
  std::vector<double> values(count, name.find("weight") != std::string::npos ? 1 : 0);
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 random(seed);
  if (rank > 1)
    std::generate(values.begin(), values.end(),
                  [&] { return (std::ldexp(random(), -32) - 0.5) / 8; });
  return values;
}

}  // namespace recipe
