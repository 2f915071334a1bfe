// A small trainer that knows nothing of twinstep: a bigram language model that owns its memory.
// Its parameters lie in one flat buffer, with the vocabulary padded by zeros, and its gradients and
// momentum lie in two more of the same layout. It has its own stream, and takes tokens on the host.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <stdexcept>

namespace flat {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

struct Sizes {
  int positions;  ///< Batch times sequence length.
  int channels;
  int vocabulary;
  __host__ __device__ int padded() const { return (vocabulary + 31) / 32 * 32; }

  // The flat layout: the embedding table as [padded, channels], and the head as [channels, padded].
  __host__ __device__ int head() const { return padded() * channels; }
  int parameters() const { return 2 * head(); }
};

constexpr int encode_block = 64;

/// Has no bounds test, so positions * channels must be a multiple of the block.
__global__ void encode(float* hidden, const float* table, const int* tokens, int channels) {
  const int i = blockIdx.x * encode_block + threadIdx.x;
  hidden[i] = tanhf(table[tokens[i / channels] * channels + i % channels]);
}

/// One warp to a position. Leaves the gradient of the logits, which is zero in the padding.
__global__ void predict(float* d_logits, float* loss, const float* hidden, const float* head,
                        const int* labels, Sizes sizes) {
  const int position = blockIdx.x;
  float* logits = d_logits + position * sizes.padded();
  float largest = -INFINITY;
  for (int v = threadIdx.x; v < sizes.padded(); v += 32) {
    float dot = 0;
    for (int c = 0; c < sizes.channels; ++c)
      dot += hidden[position * sizes.channels + c] * head[c * sizes.padded() + v];
    logits[v] = v < sizes.vocabulary ? dot : -INFINITY;
    largest = fmaxf(largest, logits[v]);
  }
  for (int d = 16; d > 0; d /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, d));
  float sum = 0;
  for (int v = threadIdx.x; v < sizes.padded(); v += 32) sum += expf(logits[v] - largest);
  for (int d = 16; d > 0; d /= 2) sum += __shfl_xor_sync(~0U, sum, d);
  for (int v = threadIdx.x; v < sizes.padded(); v += 32) {
    const float log_p = logits[v] - largest - logf(sum);
    if (v == labels[position]) atomicAdd(loss, -log_p / sizes.positions);
    logits[v] = (expf(log_p) - (v == labels[position])) / sizes.positions;
  }
}

/// One warp to a position and channel. It reads the head's padding, so that must be zero.
__global__ void backward(float* gradients, const float* d_logits, const float* hidden,
                         const float* head, const int* tokens, Sizes sizes) {
  const int position = blockIdx.x;
  const int channel = blockIdx.y;
  const float h = hidden[position * sizes.channels + channel];
  float d_hidden = 0;
  for (int v = threadIdx.x; v < sizes.padded(); v += 32) {
    const float d = d_logits[position * sizes.padded() + v];
    d_hidden += d * head[channel * sizes.padded() + v];
    atomicAdd(&gradients[sizes.head() + channel * sizes.padded() + v], d * h);
  }
  for (int d = 16; d > 0; d /= 2) d_hidden += __shfl_xor_sync(~0U, d_hidden, d);
  if (threadIdx.x == 0)
    atomicAdd(&gradients[tokens[position] * sizes.channels + channel], d_hidden * (1 - h * h));
}

/// Runs over the padding too, which stays zero.
__global__ void descend(float* parameters, float* velocity, const float* gradients, float lr,
                        float momentum, float weight_decay) {
  const int i = blockIdx.x * 64 + threadIdx.x;
  velocity[i] = momentum * velocity[i] + gradients[i] + weight_decay * parameters[i];
  parameters[i] -= lr * velocity[i];
}

template <class T>
using Buffer = std::unique_ptr<T, cudaError_t (*)(void*)>;

template <class T>
Buffer<T> allocate(int count) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  return {memory, cudaFree};
}

struct Trainer {
  Trainer(Sizes given, cudaStream_t own_stream) : sizes(given), stream(own_stream) {}

  float* hidden() const { return activations.get(); }
  float* d_logits() const { return hidden() + sizes.positions * sizes.channels; }
  int activation_count() const { return sizes.positions * (sizes.channels + sizes.padded()); }

  float forward(const int* host_tokens, const int* host_labels) {
    const size_t bytes = sizes.positions * sizeof(int);
    check(cudaMemcpyAsync(tokens.get(), host_tokens, bytes, cudaMemcpyHostToDevice, stream));
    check(cudaMemcpyAsync(labels.get(), host_labels, bytes, cudaMemcpyHostToDevice, stream));
    check(cudaMemsetAsync(loss.get(), 0, sizeof(float), stream));
    encode<<<sizes.positions * sizes.channels / encode_block, encode_block, 0, stream>>>(
        hidden(), parameters.get(), tokens.get(), sizes.channels);
    predict<<<sizes.positions, 32, 0, stream>>>(
        d_logits(), loss.get(), hidden(), parameters.get() + sizes.head(), labels.get(), sizes);
    float mean_loss = 0;
    check(cudaMemcpyAsync(&mean_loss, loss.get(), sizeof(float), cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    return mean_loss;
  }

  /// Adds to the gradients.
  void accumulate() {
    backward<<<dim3(sizes.positions, sizes.channels), 32, 0, stream>>>(
        gradients.get(), d_logits(), hidden(), parameters.get() + sizes.head(), tokens.get(),
        sizes);
  }

  void update(float lr, float momentum, float weight_decay) {
    descend<<<sizes.parameters() / 64, 64, 0, stream>>>(
        parameters.get(), velocity.get(), gradients.get(), lr, momentum, weight_decay);
    check(cudaMemsetAsync(gradients.get(), 0, sizes.parameters() * sizeof(float), stream));
  }

  Sizes sizes;
  cudaStream_t stream;
  Buffer<float> parameters = allocate<float>(sizes.parameters());
  Buffer<float> gradients = allocate<float>(sizes.parameters());
  Buffer<float> velocity = allocate<float>(sizes.parameters());
  Buffer<float> activations = allocate<float>(activation_count());
  Buffer<float> loss = allocate<float>(1);
  Buffer<int> tokens = allocate<int>(sizes.positions);
  Buffer<int> labels = allocate<int>(sizes.positions);
};

}  // namespace flat
