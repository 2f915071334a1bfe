// The step is captured as a CUDA graph once, with the rate of that moment in its arguments.
#include "planted.cuh"

using namespace twinstep;

TWINSTEP_REFERENCE(momentum_alone, r) {
  r.param("w", {r.dim("N", 1, 1024)});
  r.optimizer(sgd().momentum());
}

namespace {

template <Version V>
__global__ void momentum_step(float* w, float* buffer, const float* g, float lr,
                              const float* latest_lr, float momentum, int count) {
  const int i = thread_index();
  if (i < count)
    w[i] -= (V == Version::planted ? lr : *latest_lr) * (buffer[i] = momentum * buffer[i] + g[i]);
}

struct Captured {
  cudaGraphExec_t graph = nullptr;
  ~Captured() { cudaGraphExecDestroy(graph); }
};

float* rate_of(Step& s) { return s.workspace<float>("lr", 1); }

template <Version V>
void capture(Step& s) {
  // Asking for a tensor may allocate it, which a capture does not allow.
  float *w = s.param<float>("w"), *buffer = s.state<float>("w", "momentum_buffer");
  const float *g = s.grad<float>("w"), *rate = rate_of(s);
  cudaGraph_t graph;
  cudaStreamBeginCapture(s.stream(), cudaStreamCaptureModeGlobal);
  momentum_step<V><<<blocks_for(s.dim("N"), 128), 128, 0, s.stream()>>>(
      w, buffer, g, s.hyper("lr"), rate, s.hyper("momentum"), s.dim("N"));
  cudaStreamEndCapture(s.stream(), &graph);
  cudaGraphInstantiate(&s.emplace<Captured>().graph, graph, 0);
  cudaGraphDestroy(graph);
}

void replay(Step& s) {
  const float lr = s.hyper("lr");
  cudaMemcpyAsync(rate_of(s), &lr, sizeof lr, cudaMemcpyDefault, s.stream());
  cudaGraphLaunch(s.instance<Captured>().graph, s.stream());
}

}  // namespace

TWINS(rate_frozen_in_graph, "momentum_alone", .set_up(capture<V>).update(replay));
