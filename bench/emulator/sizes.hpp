#pragma once

inline constexpr int rows = 256;
inline constexpr int width = 768;
inline constexpr int threads_per_row = 128;
inline constexpr int matrix_size = 200;
inline constexpr int tile = 16;
