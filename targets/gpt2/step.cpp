// The explicit training step for the reference `gpt2`. Activations have one row for each token.
#include "fused/kernels.hpp"

namespace {

using namespace twinstep;
using namespace fused;

constexpr double norm_eps = 1e-5;

/// What backward needs of a norm. `x` is the residual stream at that point.
struct Normed {
  DeviceTensor x, y, mean, rstd;
};

/// What backward needs of a layer.
struct Activations {
  Normed norm1;
  DeviceTensor qkv, attended, lse;
  Normed norm2;
  DeviceTensor pre, activated;
};

class Gpt2 {
 public:
  explicit Gpt2(Composition& composition) : c(composition) {}

  void forward_backward() {
    const DeviceTensor tokens = c.tensor("tokens"), labels = c.tensor("labels").view({rows});
    const DeviceTensor table = c.tensor("table");

    // Each branch joins the residual stream inside the next norm.
    DeviceTensor x = c.empty("embedded", {rows, width}), branch;
    encoder(x.view({batch, time, width}), tokens, table, c.tensor("positions").narrow(0, 0, time));
    std::vector<Activations> saved;
    for (int layer = 0; layer < layers; ++layer) {
      const Activations a = layer_forward(prefix(layer), x, branch);
      x = a.norm2.x;
      branch = project(prefix(layer) + "down", a.activated);
      // With recomputation a layer keeps only its input, and the rest is freed here.
      saved.push_back(recomputes ? Activations{{a.norm1.x, {}, {}, {}}, {}, {}, {}, {}, {}, {}}
                                 : a);
    }
    const Normed last = norm("norm", x, branch);

    // The gradient of the logits takes their place.
    const DeviceTensor logits = c.empty("logits", {rows, table.size(0)});
    gemm(logits, last.y, table.t());
    const DeviceTensor share = c.store("share", 1.0 / sum(labels != ignored_label), f32);
    classifier(c.tensor("loss"), logits, logits, labels, share);
    gemm(c.grad("table"), logits.t(), last.y, 1);
    gemm(d_normed, logits, table);

    norm_backward("norm", last, {});
    for (int layer = layers - 1; layer >= 0; --layer) {
      const Activations& a = saved[layer];
      layer_backward(prefix(layer), recomputes ? layer_forward(prefix(layer), a.norm1.x, {}) : a);
      saved.pop_back();
    }
    encoder_backward(c.grad("table"), c.grad("positions").narrow(0, 0, time),
                     d_x.view({batch, time, width}), tokens);
  }

 private:
  /// All of a layer but its last projection.
  Activations layer_forward(const std::string& at, const DeviceTensor& x,
                            const DeviceTensor& branch) {
    Activations a;
    a.norm1 = norm(at + "norm1", x, branch);
    a.qkv = project(at + "qkv", a.norm1.y);
    a.attended = c.empty(at + "attended", {rows, width});
    a.lse = c.empty(at + "lse", {batch, heads, time}, f32);
    attention(by_head(a.attended), a.lse, part(a.qkv, 0), part(a.qkv, 1), part(a.qkv, 2));

    a.norm2 = norm(at + "norm2", a.norm1.x, project(at + "mix", a.attended));
    a.pre = c.empty(at + "pre", {rows, hidden});
    a.activated = c.empty(at + "activated", {rows, hidden});
    linear_gelu(a.activated, a.pre, a.norm2.y, c.tensor(at + "up.weight"),
                c.tensor(at + "up.bias"));
    return a;
  }

  /// Carries `d_x` from the layer's output to its input.
  void layer_backward(const std::string& at, const Activations& a) {
    add_parameter_gradients(at + "down", d_x, a.activated);
    gelu_linear_backward(d_pre, d_x, a.pre, c.tensor(at + "down.weight"));
    add_parameter_gradients(at + "up", d_pre, a.norm2.y);
    gemm(d_normed, d_pre, c.tensor(at + "up.weight"));
    norm_backward(at + "norm2", a.norm2, d_x);

    add_parameter_gradients(at + "mix", d_x, a.attended);
    gemm(d_attended, d_x, c.tensor(at + "mix.weight"));
    attention_backward(part(d_qkv, 0), part(d_qkv, 1), part(d_qkv, 2), by_head(d_attended),
                       part(a.qkv, 0), part(a.qkv, 1), part(a.qkv, 2), by_head(a.attended), a.lse);
    add_parameter_gradients(at + "qkv", d_qkv, a.norm1.y);
    gemm(d_normed, d_qkv, c.tensor(at + "qkv.weight"));
    norm_backward(at + "norm1", a.norm1, d_x);
  }

  Normed norm(const std::string& name, const DeviceTensor& x, const DeviceTensor& branch) {
    const DeviceTensor sum =
        branch.defined() ? c.empty(name + ".x", {rows, width}) : DeviceTensor();
    Normed n{branch.defined() ? sum : x, c.empty(name + ".y", {rows, width}),
             c.empty(name + ".mean", {rows}, f32), c.empty(name + ".rstd", {rows}, f32)};
    add_layer_norm(sum, n.y, n.mean, n.rstd, x, branch, c.tensor(name + ".weight"),
                   c.tensor(name + ".bias"), norm_eps);
    return n;
  }

  /// From `d_normed` to `d_x`.
  void norm_backward(const std::string& name, const Normed& n, const DeviceTensor& d_residual) {
    add_layer_norm_backward(d_x, c.grad(name + ".weight"), c.grad(name + ".bias"), d_normed,
                            d_residual, n.x, n.mean, n.rstd, c.tensor(name + ".weight"), norm_eps);
  }

  DeviceTensor project(const std::string& name, const DeviceTensor& x) {
    const DeviceTensor weight = c.tensor(name + ".weight");
    DeviceTensor y = c.empty(name, {rows, weight.size(0)});
    linear_bias(y, x, weight, c.tensor(name + ".bias"));
    return y;
  }

  void add_parameter_gradients(const std::string& name, const DeviceTensor& d_y,
                               const DeviceTensor& x) {
    gemm(c.grad(name + ".weight"), d_y.t(), x, 1);
    bias_backward(c.grad(name + ".bias"), d_y);
  }

  static std::string prefix(int layer) { return "layer." + std::to_string(layer) + "."; }

  DeviceTensor by_head(const DeviceTensor& x) const { return x.view({batch, time, heads, -1}); }

  /// The queries, the keys or the values, where they lie.
  DeviceTensor part(const DeviceTensor& qkv, int which) const {
    return qkv.view({batch, time, 3, heads, -1}).select(2, which);
  }

  Composition& c;
  const int batch = c.dim("B"), time = c.dim("T"), rows = batch * time;
  const int layers = c.dim("L"), heads = c.dim("H"), width = c.dim("C"), hidden = c.dim("F");
  const bool recomputes = c.flag("recompute");

  // All layers share these.
  const DeviceTensor d_x = c.empty("d_x", {rows, width});
  const DeviceTensor d_normed = c.empty("d_normed", {rows, width});
  const DeviceTensor d_attended = c.empty("d_attended", {rows, width});
  const DeviceTensor d_qkv = c.empty("d_qkv", {rows, 3 * width});
  const DeviceTensor d_pre = c.empty("d_pre", {rows, hidden});
};

}  // namespace

TWINSTEP_TARGET(gpt2, "gpt2")
    .dtypes({f32, bf16})
    .master_weights()
    .accumulates_gradients()
    .fast_math()
    .multiple_of("D", 32)
    .multiple_of("F", 8)
    .forward_backward([](Composition& c) { Gpt2(c).forward_backward(); })
    .update(clip_and_update);
