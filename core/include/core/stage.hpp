// The part of a training step that one call of a target performs, as a graph.
#pragma once

#include <core/model.hpp>

namespace twinstep {

enum class CallKind { forward_backward, update, evaluate, step };
TWINSTEP_SPELLINGS(CallKind, "forward_backward", "update", "evaluate", "step")

struct Binding {
  std::string name;
  NodeId node = 0;
};

struct Stage {
  Graph graph;
  std::vector<Binding> inputs;
  /// In the order in which a fault shows: results, gradients from last to first, state, parameters.
  std::vector<Binding> outputs;
  bool any_choice = false;  ///< As in StageOptions.
};

struct StageOptions {
  bool accumulates_gradients = false;
  /// The parameters that have a master copy.
  std::vector<std::string> mastered;
  /// Under loss scaling: some gradient is not finite. An update then gives only its buffers.
  bool overflowed = false;
  /// Noisy runs may make any valid choice at a kink or a tie.
  bool any_choice = false;
};

Stage make_stage(const Model& model, CallKind kind, const StageOptions& options = {});

/// Whether `port` is a buffer that a call of this kind writes.
bool assigns(const Model& model, const Port& port, CallKind kind);

/// A stage whose one output, "value", is any node of a model. It reads only the ports behind that.
Stage make_probe(const Model& model, NodeId node);

/// Reverse-mode autograd. Adds the backward graph, and returns the gradient of each of `leaves`,
/// given that each of `roots` has the matching one of `seeds` as its gradient.
std::vector<Tensor> differentiate(Building& building, const std::vector<Tensor>& roots,
                                  const std::vector<Tensor>& seeds,
                                  const std::vector<Tensor>& leaves);

}  // namespace twinstep
