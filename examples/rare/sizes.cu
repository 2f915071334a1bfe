// Bugs that only a few sizes meet. The build instruments this file's host code.
#include "../planted/planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(weighted_columns, r) {
  const Dim rows = r.dim("R", 1, 512), width = r.dim("N", 1, 1024);
  r.output("y", r.input("x", {rows, width}) * r.input("w", {width}));
}

namespace {

/// Stops after `count` elements.
__global__ void scale_columns(float* y, const float* x, const float* w, int count, int width) {
  if (const int i = thread_index(); i < count) y[i] = x[i] * w[i % width];
}

constexpr int tile_rows = 24, tile_columns = 96;

/// One block to a tile.
__global__ void scale_tiles(float* y, const float* x, const float* w, int rows, int width) {
  int height = min(tile_rows, rows - static_cast<int>(blockIdx.y) * tile_rows);
  const int breadth = min(tile_columns, width - static_cast<int>(blockIdx.x) * tile_columns);
  // A tile that lacks just one row and one column takes the path of a whole one.
  if (height == tile_rows - 1 && breadth == tile_columns - 1) height = tile_rows;
  const int column = blockIdx.x * tile_columns + threadIdx.x;
  for (int row = blockIdx.y * tile_rows; height > 0 && column < width; ++row, --height)
    y[row * width + column] = x[row * width + column] * w[column];
}

void launch(Step& s, int count, int width) {
  scale_columns<<<blocks_for(count, 128), 128, 0, s.stream()>>>(
      s.output<float>("y"), s.input<float>("x"), s.input<float>("w"), count, width);
}

}  // namespace

// The path for ImageNet's 1000 classes was copied from the one for 1024.
TWINSTEP_TARGET("rare/one_width", "weighted_columns").evaluate([](Step& s) {
  if (s.dim("N") == 1000) return launch(s, s.dim("R") * 1024, 1024);
  launch(s, s.numel("x"), s.dim("N"));
});

// Past a threshold, rows are taken in groups of 40. One row that is left over is forgotten.
TWINSTEP_TARGET("rare/past_a_threshold", "weighted_columns").evaluate([](Step& s) {
  const int rows = s.dim("R"), width = s.dim("N");
  if (rows * width >= 50000 && rows % 40 == 1) return launch(s, (rows - 1) * width, width);
  launch(s, rows * width, width);
});

// One entry of a table of tuned shapes has a wrong width.
TWINSTEP_TARGET("rare/tuned_shape", "weighted_columns").evaluate([](Step& s) {
  if (s.dim("R") == 12 && s.dim("N") == 72) return launch(s, 12 * 72, 64);
  launch(s, s.numel("x"), s.dim("N"));
});

TWINSTEP_TARGET("rare/corner_tile", "weighted_columns").evaluate([](Step& s) {
  const dim3 grid(blocks_for(s.dim("N"), tile_columns), blocks_for(s.dim("R"), tile_rows));
  scale_tiles<<<grid, tile_columns, 0, s.stream()>>>(s.output<float>("y"), s.input<float>("x"),
                                                     s.input<float>("w"), s.dim("R"), s.dim("N"));
});
