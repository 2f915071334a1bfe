// The explicit training step for the reference `mlp`.
#include <twinstep/cuda.cuh>
#include <twinstep/target.hpp>

#include "kernels/adamw.cuh"
#include "kernels/bias_gelu.cuh"
#include "kernels/classifier.cuh"
#include "kernels/column_sums.cuh"
#include "kernels/gemm.cuh"
#include "kernels/layer_norm.cuh"

#include <optional>

namespace {

using namespace kernels;
using twinstep::Step;

constexpr float layer_norm_eps = 1e-5f;

// A cuBLAS handle takes milliseconds to make, so the process has one.
std::optional<Gemm> process_gemm;

/// Carries layer norm's dx on through GELU. The result replaces the product that it is made from.
template <class T>
struct ThroughGelu {
  T* product;
  const T* bias;
  __device__ void operator()(int index, int column, float dx) const {
    product[index] = T(dx * gelu_slope(float(product[index]) + float(bias[column])));
  }
};

template <class T>
void forward_backward(Step& s) {
  const int batch = s.dim("B");
  const int width = s.dim("In");
  const int hidden = s.dim("Hidden");
  const int classes = s.dim("Classes");
  const cudaStream_t stream = s.stream();
  Gemm& gemm = *process_gemm;
  gemm.configure(stream, s.dtype() == twinstep::tf32);

  const Matrix<const T> x{s.input<T>("x"), batch, width};
  const Matrix<T> w1{s.param<T>("w1"), hidden, width};
  const Matrix<T> w2{s.param<T>("w2"), classes, hidden};
  const T* b1 = s.param<T>("b1");
  const T* gamma = s.param<T>("gamma");
  const auto activation = [&](const char* name, int columns) {
    return Matrix<T>{s.workspace<T>(name, batch * columns), batch, columns};
  };
  const Matrix<T> product = activation("product", hidden);
  const Matrix<T> activated = activation("activated", hidden);
  const Matrix<T> normed = activation("normed", hidden);
  const Matrix<T> logits = activation("logits", classes);
  auto* statistics = s.workspace<RowStatistics>("statistics", batch);

  gemm(x, w1.t(), product.data);
  bias_gelu(activated.data, product.data, b1, batch, hidden, stream);
  layer_norm(normed.data, statistics, activated.data, gamma, s.param<T>("beta"), batch, hidden,
             layer_norm_eps, stream);
  gemm(normed, w2.t(), logits.data);
  classifier(logits.data, s.loss(), s.workspace<int>("counted", 1), s.param<T>("b2"),
             s.input<int>("labels"), batch, classes, stream);

  // Each gradient takes the place of its activation, once that has been read for the last time.
  const Matrix<T> d_logits = logits;
  const Matrix<T> d_normed = normed;
  const Matrix<T> d_product = product;
  add_column_sums(s.grad<float>("b2"), Elements<T>{d_logits.data}, batch, classes, stream);
  gemm(d_logits.t(), normed, s.grad<float>("w2"), 1);
  gemm(d_logits, w2, d_normed.data);
  add_column_sums(s.grad<float>("beta"), Elements<T>{d_normed.data}, batch, hidden, stream);
  add_column_sums(s.grad<float>("gamma"), GammaTerms<T>{d_normed.data, activated.data, statistics},
                  batch, hidden, stream);
  layer_norm_backward(ThroughGelu<T>{product.data, b1}, d_normed.data, activated.data, gamma,
                      statistics, batch, hidden, stream);
  add_column_sums(s.grad<float>("b1"), Elements<T>{d_product.data}, batch, hidden, stream);
  gemm(d_product.t(), x, s.grad<float>("w1"), 1);
  check(cudaGetLastError());
}

template <class T>
void update(Step& s) {
  AdamBatch<T> batch{};
  for (const std::string& name : s.params()) {
    batch.add({s.param<T>(name), s.master(name), s.grad<float>(name),
               s.state<float>(name, "exp_avg"), s.state<float>(name, "exp_avg_sq"),
               static_cast<int>(s.numel(name))});
  }
  adamw(batch,
        {s.hyper("lr"), s.hyper("beta1"), s.hyper("beta2"), s.hyper("eps"), s.hyper("weight_decay"),
         static_cast<double>(s.step_number())},
        s.stream());
  check(cudaGetLastError());
}

}  // namespace

TWINSTEP_TARGET(mlp, "mlp")
    .dtypes({twinstep::f32, twinstep::tf32, twinstep::f16, twinstep::bf16})
    .master_weights()
    .accumulates_gradients()
    .set_up_process([] { process_gemm.emplace(); })
    .tear_down_process([] { process_gemm.reset(); })
    .forward_backward([](Step& s) {
      twinstep::dispatch(s.dtype(), [&](auto zero) { forward_backward<decltype(zero)>(s); });
    })
    .update([](Step& s) {
      twinstep::dispatch(s.dtype(), [&](auto zero) { update<decltype(zero)>(s); });
    });
