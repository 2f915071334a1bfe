// Adam's bias correction adds 1 to a step number that already starts at 1.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(adamw_alone, r) {
  r.loss(sum(square(r.param("w", {r.dim("N", 1, 1024)}))));
  r.optimizer(adamw());
}

namespace {

struct Settings {
  float lr, beta1, beta2, eps, weight_decay;
  int step;
};

template <Version V>
__global__ void adamw_step(float* w, float* m, float* v, const float* g, Settings h, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const float step = V == Version::planted ? h.step + 1 : h.step;
  m[i] = h.beta1 * m[i] + (1 - h.beta1) * g[i];
  v[i] = h.beta2 * v[i] + (1 - h.beta2) * g[i] * g[i];
  const float m_hat = m[i] / (1 - powf(h.beta1, step));
  const float v_hat = v[i] / (1 - powf(h.beta2, step));
  w[i] -= h.lr * (m_hat / (sqrtf(v_hat) + h.eps) + h.weight_decay * w[i]);
}

template <Version V>
void launch(Step& s) {
  const int count = s.dim("N");
  const Settings settings{s.hyper("lr"),  s.hyper("beta1"),        s.hyper("beta2"),
                          s.hyper("eps"), s.hyper("weight_decay"), s.step_number()};
  adamw_step<V><<<(count + 127) / 128, 128, 0, s.stream()>>>(
      s.param<float>("w"), s.state<float>("w", "exp_avg"), s.state<float>("w", "exp_avg_sq"),
      s.grad<float>("w"), settings, count);
}

}  // namespace

TWINSTEP_TARGET("planted/bias_correction_late", "adamw_alone").update(launch<Version::planted>);
TWINSTEP_TARGET("correct/bias_correction_late", "adamw_alone").update(launch<Version::correct>);
