// The least that a target needs: a reference, and the calls that launch your kernels.
#include <twinstep/twinstep.hpp>

// One warp to a row: the logits, the loss, and the logits' gradient.
__global__ void classify(float* d_logits, float* loss, const float* x, const float* w,
                         const int* labels, int batch, int width, int classes) {
  const int row = blockIdx.x;
  float* logits = d_logits + row * classes;
  float largest = -INFINITY;
  for (int c = threadIdx.x; c < classes; c += 32) {
    float dot = 0;
    for (int k = 0; k < width; ++k) dot += x[row * width + k] * w[c * width + k];
    largest = fmaxf(largest, logits[c] = dot);
  }
  for (int d = 16; d > 0; d /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, d));
  float sum = 0;
  for (int c = threadIdx.x; c < classes; c += 32) sum += expf(logits[c] - largest);
  for (int d = 16; d > 0; d /= 2) sum += __shfl_xor_sync(~0U, sum, d);
  for (int c = threadIdx.x; c < classes; c += 32) {
    const float log_p = logits[c] - largest - logf(sum);
    if (c == labels[row]) atomicAdd(loss, -log_p / batch);
    logits[c] = (expf(log_p) - (c == labels[row])) / batch;
  }
}

// One block to a class.
__global__ void weight_gradient(float* d_w, const float* d_logits, const float* x, int batch,
                                int width, int classes) {
  for (int k = threadIdx.x; k < width; k += blockDim.x) {
    float sum = 0;
    for (int row = 0; row < batch; ++row)
      sum += d_logits[row * classes + blockIdx.x] * x[row * width + k];
    d_w[blockIdx.x * width + k] = sum;
  }
}

__global__ void momentum_step(float* w, float* buffer, const float* d_w, float lr, float momentum,
                              int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) w[i] -= lr * (buffer[i] = momentum * buffer[i] + d_w[i]);
}

using namespace twinstep;

TWINSTEP_REFERENCE(linear_probe, r) {
  const Dim batch = r.dim("B", 1, 128), width = r.dim("K", 1, 256), classes = r.dim("C", 2, 64);
  const Tensor x = r.input("x", {batch, width});
  const Tensor w = r.param("w", {classes, width});
  r.loss(cross_entropy(linear(x, w), r.labels("labels", {batch}, classes)));
  r.optimizer(sgd().momentum());
}

TWINSTEP_TARGET(linear_probe_fused, "linear_probe")
    .forward_backward([](Step& s) {
      const int B = s.dim("B"), K = s.dim("K"), C = s.dim("C");
      const float* x = s.input<float>("x");
      float* d_logits = s.workspace<float>("d_logits", B * C);
      cudaMemset(s.loss(), 0, sizeof(float));
      classify<<<B, 32>>>(d_logits, s.loss(), x, s.param<float>("w"), s.input<int>("labels"), B, K,
                          C);
      weight_gradient<<<C, 128>>>(s.grad<float>("w"), d_logits, x, B, K, C);
    })
    .update([](Step& s) {
      const int count = s.numel("w");
      momentum_step<<<(count + 255) / 256, 256>>>(
          s.param<float>("w"), s.state<float>("w", "momentum_buffer"), s.grad<float>("w"),
          s.hyper("lr"), s.hyper("momentum"), count);
    });
