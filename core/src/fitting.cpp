#include <core/errors.hpp>
#include <core/fitting.hpp>
#include <core/text.hpp>

#include <algorithm>
#include <utility>

namespace twinstep {
namespace {

class SizeSolver {
 public:
  SizeSolver(const Graph& graph, ChoiceValues& known) : graph_(graph), known_(known) {}

  /// If one drawn size in `dim` is unknown, gives it the value that makes `dim` equal `wanted`.
  bool solve(Dim dim, std::int64_t wanted) {
    if (value(dim) || wanted < 0) return false;
    const SizeExpression& size = expression(dim);
    if (size.op == SizeOp::drawn)
      return known_.emplace(graph_.strings[size.name], static_cast<double>(wanted)).second;
    const std::optional<std::int64_t> left = value(size.left);
    const std::optional<std::int64_t> right = value(size.right);
    if (!left && !right) return false;
    const Dim open = left ? size.right : size.left;
    const std::int64_t other = left ? *left : right.value();
    switch (size.op) {
      case SizeOp::add: return solve(open, wanted - other);
      case SizeOp::subtract: return solve(open, left ? other - wanted : wanted + other);
      case SizeOp::multiply: return other != 0 && solve(open, wanted / other);
      case SizeOp::divide: return !left && solve(open, wanted * other);
      default: return false;
    }
  }

 private:
  const SizeExpression& expression(Dim dim) const {
    return graph_.sizes[detail::DimAccess::expression(dim)];
  }

  std::optional<std::int64_t> value(Dim dim) const {
    if (detail::DimAccess::expression(dim) < 0) return peek(dim);
    const SizeExpression& size = expression(dim);
    if (size.op == SizeOp::drawn) {
      const auto found = known_.find(graph_.strings[size.name]);
      if (found == known_.end()) return {};
      return static_cast<std::int64_t>(found->second);
    }
    const std::optional<std::int64_t> left = value(size.left);
    const std::optional<std::int64_t> right = value(size.right);
    if (!left || !right) return {};
    return static_cast<std::int64_t>(
        apply(size.op, static_cast<double>(*left), static_cast<double>(*right)));
  }

  const Graph& graph_;
  ChoiceValues& known_;
};

/// Returns whether it learned anything.
bool solve_sizes(const Model& model, const Shapes& shapes, ChoiceValues& known) {
  SizeSolver solver(model.graph, known);
  const std::size_t at_first = known.size();
  for (std::size_t before = SIZE_MAX; std::exchange(before, known.size()) != known.size();) {
    for (const Port& port : model.ports) {
      const Shape& shape = model.graph.nodes[port.node].shape;
      const auto given = shapes.find(port.name);
      if (given == shapes.end() || given->second.size() != shape.size()) continue;
      for (std::size_t axis = 0; axis < shape.size(); ++axis)
        solver.solve(shape[axis], given->second[axis]);
    }
  }
  return known.size() > at_first;
}

/// The given tensors that a model lacks, and then the model's own that are not given.
std::pair<std::size_t, std::size_t> misfit(const Model& model, const Shapes& shapes) {
  std::size_t placed = 0;
  std::size_t missing = 0;
  for (const Port& port : model.ports) {
    const auto given = shapes.find(port.name);
    const std::size_t rank = model.graph.nodes[port.node].shape.size();
    if (given != shapes.end() && given->second.size() == rank) {
      ++placed;
    } else if (rank > 0 && port.owner.empty()) {
      ++missing;
    }
  }
  return {shapes.size() - placed, missing};
}

/// Tries the other values of each open option, and one more of each size that a loop counts to.
bool improve_structure(const ModelBuilder& build, const Shapes& shapes, const ChoiceValues& known,
                       ChoiceValues& guessed, const Model& model) {
  const auto present = misfit(model, shapes);
  if (present == decltype(present){}) return false;
  for (const Choice& choice : model.choices) {
    const bool counts = is_looped_over(model.graph, choice.name);
    if (known.contains(choice.name) || (choice.kind != ChoiceKind::option && !counts)) continue;
    const std::int64_t last = counts ? choice.integer() + 1 : std::ssize(choice.labels) - 1;
    for (std::int64_t value = counts ? last : 0; value <= last; ++value) {
      ChoiceValues wishes = guessed;
      wishes.insert(known.begin(), known.end());
      wishes[choice.name] = static_cast<double>(value);
      if (misfit(build(wishes), shapes) >= present) continue;
      guessed[choice.name] = static_cast<double>(value);
      return true;
    }
  }
  return false;
}

void check_fit(const Fit& fit, const Shapes& shapes) {
  const Model& model = fit.model;
  std::vector<std::string> names;
  names.reserve(model.ports.size());
  for (const Port& port : model.ports) names.push_back(port.name);
  for (const auto& [name, shape] : shapes) {
    const Port* port = find_port(model, name);
    if (port == nullptr) {
      throw UsageError(
          text("{} has no tensor '{}'; {}", model.reference, name, suggest(name, names)));
    }
    std::vector<std::string> sizes;
    std::vector<std::string> open;
    for (const Dim size : model.graph.nodes[port->node].shape) {
      sizes.push_back(describe(model.graph, size));
      std::copy_if(fit.assumed.begin(), fit.assumed.end(), std::back_inserter(open),
                   [&](const std::string& each) { return depends_on(model.graph, size, each); });
    }
    if (!open.empty() && sizes.size() == shape.size()) {
      throw UsageError(text("'{}' is {}, which as [{}] leaves {} open; give a value", name,
                            describe(shape), join(sizes), join(open, " and ")));
    }
    if (shape_of(model, *port) != shape) {
      throw UsageError(text("'{}' is {}, but must be [{}], which is {} here", name, describe(shape),
                            join(sizes), describe(shape_of(model, *port))));
    }
  }
}

}  // namespace

Fit fit_model(const ModelBuilder& build, const Shapes& shapes, ChoiceValues known) {
  ChoiceValues guessed;
  Fit fit;
  do {
    ChoiceValues wishes = known;
    wishes.insert(guessed.begin(), guessed.end());
    fit.model = build(wishes);
  } while (improve_structure(build, shapes, known, guessed, fit.model) ||
           solve_sizes(fit.model, shapes, known));
  for (const Choice& choice : fit.model.choices) {
    if (!known.contains(choice.name) && !guessed.contains(choice.name) && choice.low < choice.high)
      fit.assumed.push_back(choice.name);
  }
  check_fit(fit, shapes);
  return fit;
}

}  // namespace twinstep
