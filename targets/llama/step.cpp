// The explicit training step for the reference `llama`. Activations have one row for each token.
#include "fused/kernels.hpp"

#include <algorithm>

namespace {

using namespace twinstep;
using namespace fused;

constexpr double norm_eps = 1e-5;

/// What backward needs of a norm. `x` is the residual stream at that point.
struct Normed {
  DeviceTensor x, y, rstd;
};

/// What backward needs of a layer.
struct Activations {
  Normed norm1;
  DeviceTensor qkv, attended, lse;
  Normed norm2;
  DeviceTensor gate_up, gated;
};

class Llama {
 public:
  explicit Llama(Composition& composition) : c(composition) {}

  void forward_backward() {
    const DeviceTensor tokens = c.tensor("tokens");

    // Each branch joins the residual stream inside the next norm.
    DeviceTensor x = c.empty("embedded", {rows, width}), branch;
    encoder(x.view({batch, time, width}), tokens, c.tensor("table"), DeviceTensor());
    std::vector<Activations> saved;
    for (int layer = 0; layer < layers; ++layer) {
      const Activations& a = saved.emplace_back(layer_forward(prefix(layer), x, branch));
      x = a.norm2.x;
      branch = project(prefix(layer) + "down", a.gated);
    }
    const Normed last = norm("norm", x, branch);

    linear_cross_entropy(last.y);

    norm_backward("norm", last, {});
    for (int layer = layers - 1; layer >= 0; --layer) {
      layer_backward(prefix(layer), saved[layer]);
      saved.pop_back();
    }
    encoder_backward(c.grad("table"), DeviceTensor(), d_x.view({batch, time, width}), tokens);
  }

 private:
  /// All of a layer but its last projection.
  Activations layer_forward(const std::string& at, const DeviceTensor& x,
                            const DeviceTensor& branch) {
    Activations a;
    a.norm1 = norm(at + "norm1", x, branch);
    a.qkv = project(at + "qkv", a.norm1.y);
    rotary(turned(a.qkv), turned(a.qkv), c.hyper("rope_base"));
    a.attended = c.empty(at + "attended", {rows, heads * head_width});
    a.lse = c.empty(at + "lse", {batch, heads, time}, f32);
    attention(by_head(a.attended), a.lse, queries(a.qkv), keys(a.qkv), values(a.qkv));

    a.norm2 = norm(at + "norm2", a.norm1.x, project(at + "mix", a.attended));
    a.gate_up = project(at + "gate_up", a.norm2.y);
    a.gated = c.empty(at + "gated", {rows, hidden});
    swiglu(a.gated, a.gate_up);
    return a;
  }

  /// The head, the loss and their backward, a chunk of rows at a time. The logits are by far the
  /// largest activation, and only one chunk of them ever exists. It leaves `d_normed`.
  void linear_cross_entropy(const DeviceTensor& x) {
    const DeviceTensor labels = c.tensor("labels").view({rows});
    const DeviceTensor share = c.store("share", 1.0 / sum(labels != ignored_label), f32);
    const int chunk_rows = (rows - 1) / c.dim("chunks") + 1, chunks = (rows - 1) / chunk_rows + 1;
    const DeviceTensor chunk = c.empty("logits", {chunk_rows, c.dim("V")});
    const DeviceTensor losses = c.empty("losses", {chunks}, f32);
    for (int index = 0; index < chunks; ++index) {
      const int first = index * chunk_rows, count = std::min(chunk_rows, rows - first);
      const DeviceTensor own = x.narrow(0, first, count), logits = chunk.narrow(0, 0, count);
      gemm(logits, own, c.tensor("head").t());
      classifier(losses.select(0, index), logits, logits, labels.narrow(0, first, count), share);
      project_backward("head", d_normed.narrow(0, first, count), logits, own);
    }
    c.tensor("loss").assign(sum(losses));
  }

  /// Carries `d_x` from the layer's output to its input.
  void layer_backward(const std::string& at, const Activations& a) {
    const DeviceTensor& d_gate_up = a.gate_up;
    project_backward(at + "down", d_gated, d_x, a.gated);
    swiglu_backward(d_gate_up, d_gated, a.gate_up);
    project_backward(at + "gate_up", d_normed, d_gate_up, a.norm2.y);
    norm_backward(at + "norm2", a.norm2, d_x);

    project_backward(at + "mix", d_attended, d_x, a.attended);
    attention_backward(queries(d_qkv), keys(d_qkv), values(d_qkv), by_head(d_attended),
                       queries(a.qkv), keys(a.qkv), values(a.qkv), by_head(a.attended), a.lse);
    rotary_backward(turned(d_qkv), turned(d_qkv), c.hyper("rope_base"));
    project_backward(at + "qkv", d_normed, d_qkv, a.norm1.y);
    norm_backward(at + "norm1", a.norm1, d_x);
  }

  Normed norm(const std::string& name, const DeviceTensor& x, const DeviceTensor& branch) {
    const DeviceTensor sum =
        branch.defined() ? c.empty(name + ".x", {rows, width}) : DeviceTensor();
    Normed n{branch.defined() ? sum : x, c.empty(name + ".y", {rows, width}),
             c.empty(name + ".rstd", {rows}, f32)};
    add_rms_norm(sum, n.y, n.rstd, x, branch, c.tensor(name), norm_eps);
    return n;
  }

  /// From `d_normed` to `d_x`.
  void norm_backward(const std::string& name, const Normed& n, const DeviceTensor& d_residual) {
    add_rms_norm_backward(d_x, c.grad(name), d_normed, d_residual, n.x, n.rstd, c.tensor(name),
                          norm_eps);
  }

  DeviceTensor project(const std::string& name, const DeviceTensor& x) {
    DeviceTensor y = c.empty(name + ".y", {rows, c.tensor(name).size(0)});
    gemm(y, x, c.tensor(name).t());
    return y;
  }

  void project_backward(const std::string& name, const DeviceTensor& d_input,
                        const DeviceTensor& d_y, const DeviceTensor& x) {
    gemm(c.grad(name), d_y.t(), x, 1);
    gemm(d_input, d_y, c.tensor(name));
  }

  static std::string prefix(int layer) { return "layer." + std::to_string(layer) + "."; }

  DeviceTensor by_head(const DeviceTensor& x) const {
    return x.view({batch, time, -1, head_width});
  }
  DeviceTensor queries(const DeviceTensor& qkv) const { return by_head(qkv).narrow(2, 0, heads); }
  DeviceTensor keys(const DeviceTensor& qkv) const {
    return by_head(qkv).narrow(2, heads, key_heads);
  }
  DeviceTensor values(const DeviceTensor& qkv) const {
    return by_head(qkv).narrow(2, heads + key_heads, key_heads);
  }
  /// The queries and the keys are neighbours, so one launch turns both.
  DeviceTensor turned(const DeviceTensor& qkv) const {
    return by_head(qkv).narrow(2, 0, heads + key_heads);
  }

  Composition& c;
  const int batch = c.dim("B"), time = c.dim("T"), rows = batch * time;
  const int layers = c.dim("L"), width = c.dim("C"), hidden = c.dim("F");
  const int heads = c.dim("H"), key_heads = c.dim("KV"), head_width = c.dim("D");

  // All layers share these.
  const DeviceTensor d_x = c.empty("d_x", {rows, width});
  const DeviceTensor d_normed = c.empty("d_normed", {rows, width});
  const DeviceTensor d_attended = c.empty("d_attended", {rows, heads* head_width});
  const DeviceTensor d_qkv = c.empty("d_qkv", {rows, (heads + 2 * key_heads) * head_width});
  const DeviceTensor d_gated = c.empty("d_gated", {rows, hidden});
};

}  // namespace

TWINSTEP_TARGET(llama, "llama")
    .dtypes({f32, bf16})
    .master_weights()
    .accumulates_gradients()
    .multiple_of("D", 32)
    .multiple_of("C", 8)
    .multiple_of("F", 8)
    .forward_backward([](Composition& c) { Llama(c).forward_backward(); })
    .update(clip_and_update);
