#include "program.hpp"

#include <core/errors.hpp>
#include <core/text.hpp>
#include <oracles/evaluate.hpp>

namespace twinstep {
namespace {

constexpr NodeId unvisited = -1;

/// Orders what `root` needs, depth first, and returns the primitive that stands for it. The stack
/// is explicit because a graph is as deep as its model.
NodeId lower(Building& in, NodeId root, std::vector<NodeId>& lowered, std::vector<NodeId>& order) {
  struct Visit {
    NodeId id;
    NodeId decomposition = unvisited;
  };
  thread_local std::vector<Visit> stack;
  stack.assign(1, {root});
  while (!stack.empty()) {
    Visit& visit = stack.back();
    if (lowered[visit.id] != unvisited) {
      stack.pop_back();
    } else if (visit.decomposition != unvisited) {
      lowered[visit.id] = lowered[visit.decomposition];
    } else if (in.graph.nodes[visit.id].op->primitive == Primitive::none) {
      const NodeId result = visit.decomposition = decompose(in, visit.id);
      lowered.resize(in.graph.nodes.size(), unvisited);
      stack.push_back({result});
    } else {
      const NodeId id = visit.id;
      const std::size_t depth = stack.size();
      auto& inputs = in.graph.nodes[id].inputs;
      for (std::size_t i = inputs.size(); i-- > 0;) {
        if (lowered[inputs[i]] == unvisited) stack.push_back({inputs[i]});
      }
      if (stack.size() > depth) continue;
      for (NodeId& input : inputs) input = lowered[input];
      order.push_back(lowered[id] = id);
    }
  }
  return lowered[root];
}

}  // namespace

Program::Program(Stage from, const Arrays& inputs, bool noisy) : stage(std::move(from)) {
  Building in(stage.graph);
  in.any_choice = stage.any_choice;
  in.noisy = noisy;
  lowered.assign(size(), unvisited);
  order.reserve(stage.graph.nodes.capacity());
  for (Binding& output : stage.outputs) output.node = lower(in, output.node, lowered, order);

  last_reader.resize(size());
  for (const NodeId id : order) {
    for (const NodeId input : (*this)[id].inputs) last_reader[input] = id;
  }
  for (const Binding& output : stage.outputs) last_reader[output.node] = -1;

  for (const Binding& input : stage.inputs) {
    if (lowered[input.node] == unvisited) continue;
    const auto found = inputs.find(input.name);
    if (found == inputs.end() || found->second.shape != extents_of((*this)[input.node].shape)) {
      throw UsageError(text("the case has no tensor '{}' of the right shape", input.name));
    }
    leaves.emplace(input.node, load(found->second));
  }
  for (const NodeId id : order) {
    const Node& node = (*this)[id];
    if (node.op->primitive == Primitive::input && !leaves.contains(id)) {
      throw UsageError(
          text("the optimizer reads a tensor of the forward pass; it may use only its "
               "Update's tensors ({}:{})",
               file_name(stage.graph.strings[node.origin.file]), node.origin.line));
    }
  }
}

Array to_array(const Value& value) {
  return make_array(f64, {value.sizes, value.sizes + value.rank},
                    {value.data, static_cast<std::size_t>(value.count())});
}

Arrays evaluate(Stage stage, const Arrays& inputs) {
  const Program program(std::move(stage), inputs);
  const std::vector<Value> values = run(program, [&](NodeId id, const Value* operands) {
    return compute_exactly(program, id, operands);
  });
  Arrays outputs;
  for (std::size_t i = 0; i < values.size(); ++i) {
    outputs.emplace(program.stage.outputs[i].name, to_array(values[i]));
  }
  return outputs;
}

}  // namespace twinstep
