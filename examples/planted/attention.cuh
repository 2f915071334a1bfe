// Attention as flash kernels compute it: an online softmax, and a backward pass that takes the
// scores again. One thread has one query, or one key.
#pragma once

#include "planted.cuh"

constexpr int widest_head = 16;

/// `Scores` maps (query, key, scaled product) to the score, and to -inf where the key is hidden.
template <class T, class Scores>
struct Attention {
  Attention(twinstep::Step& s, Scores given)
      : q(s.input<T>("q")),
        k(s.input<T>("k")),
        v(s.input<T>("v")),
        out(s.output<T>("out")),
        lse(s.workspace<float>("lse", s.dim("H") * s.dim("T"))),
        heads(s.dim("H")),
        length(s.dim("T")),
        width(s.dim("D")),
        scale(1 / sqrtf(width)),
        scores(given) {}

  __device__ int row(int position) const { return (blockIdx.y * length + position) * width; }
  __device__ float dot(const T* a, int i, const T* b, int j) const {
    float sum = 0;
    for (int d = 0; d < width; ++d) sum += float(a[row(i) + d]) * float(b[row(j) + d]);
    return sum;
  }
  __device__ float score(int i, int j) const { return scores(i, j, dot(q, i, k, j) * scale); }
  dim3 grid() const { return dim3(blocks_for(length, 32), heads); }

  const T *q, *k, *v;
  T* out;
  float* lse;
  int heads, length, width;
  float scale;
  Scores scores;
};

template <class T, class Scores>
__global__ void attention_forward(Attention<T, Scores> a) {
  const int i = thread_index();
  if (i >= a.length) return;
  float largest = -INFINITY, total = 0, sums[widest_head] = {};
  for (int j = 0; j < a.length; ++j) {
    const float score = a.score(i, j);
    if (score == -INFINITY) continue;
    const float next = fmaxf(largest, score), keep = expf(largest - next),
                weight = expf(score - next);
    total = total * keep + weight;
    for (int d = 0; d < a.width; ++d)
      sums[d] = sums[d] * keep + float(T(weight)) * float(a.v[a.row(j) + d]);
    largest = next;
  }
  for (int d = 0; d < a.width; ++d) a.out[a.row(i) + d] = T(total > 0 ? sums[d] / total : 0);
  a.lse[blockIdx.y * a.length + i] = total > 0 ? largest + logf(total) : INFINITY;
}

/// `probability` maps (score, log-sum-exp) to the weight that forward gave.
template <class T, class Scores, class Probability>
__global__ void attention_backward(Attention<T, Scores> a, T* d_q, T* d_k, T* d_v, const T* d_out,
                                   Probability probability) {
  const int own = thread_index();
  if (own >= a.length) return;
  float sums_q[widest_head] = {}, sums_k[widest_head] = {}, sums_v[widest_head] = {};
  const auto weight = [&](int i, int j) {
    return probability(a.score(i, j), a.lse[blockIdx.y * a.length + i]);
  };
  const auto d_score = [&](int i, int j, float p) {
    return float(T(p * (a.dot(d_out, i, a.v, j) - a.dot(d_out, i, a.out, i))));
  };
  for (int other = 0; other < a.length; ++other) {
    const float p = weight(other, own);
    const float as_query = d_score(own, other, weight(own, other)), as_key = d_score(other, own, p);
    for (int d = 0; d < a.width; ++d) {
      sums_q[d] += as_query * float(a.k[a.row(other) + d]);
      sums_k[d] += as_key * float(a.q[a.row(other) + d]);
      sums_v[d] += float(T(p)) * float(d_out[a.row(other) + d]);
    }
  }
  for (int d = 0; d < a.width; ++d) {
    d_q[a.row(own) + d] = T(sums_q[d] * a.scale);
    d_k[a.row(own) + d] = T(sums_k[d] * a.scale);
    d_v[a.row(own) + d] = T(sums_v[d]);
  }
}

struct FromLogSumExp {
  __device__ float operator()(float score, float lse) const { return expf(score - lse); }
};

template <class T, class Scores>
void run_forward(twinstep::Step& s, Scores scores) {
  const Attention<T, Scores> attention(s, scores);
  attention_forward<<<attention.grid(), 32, 0, s.stream()>>>(attention);
}

template <class T, class Scores, class Probability = FromLogSumExp>
void run_backward(twinstep::Step& s, Scores scores, Probability probability = {}) {
  const Attention<T, Scores> attention(s, scores);
  attention_backward<<<attention.grid(), 32, 0, s.stream()>>>(
      attention, s.grad<T>("q"), s.grad<T>("k"), s.grad<T>("v"), s.grad<T>("out"), probability);
}

/// Declares the sizes, the tensors and the output that the code above names.
inline void declare_attention(twinstep::Reference& r, const twinstep::AttentionOptions& options) {
  const twinstep::Shape shape{r.dim("H", 1, 2), r.dim("T", 1, 40), r.dim("D", 1, widest_head)};
  const twinstep::Tensor q = r.requires_grad(r.input("q", shape));
  const twinstep::Tensor k = r.requires_grad(r.input("k", shape));
  const twinstep::Tensor v = r.requires_grad(r.input("v", shape));
  r.output("out", scaled_dot_product_attention(q, k, v, options));
}
