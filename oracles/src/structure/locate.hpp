// Finds where two graphs that should agree part ways.
#pragma once

#include "structure/precise.hpp"

namespace twinstep {

/// One graph at one point.
struct Evaluated {
  const Stage& stage;  ///< With its composite ops whole.
  const Program& program;
  std::vector<Value> nodes;  ///< The program's.
};

struct Parting {
  /// In the target: where it goes wrong, and then where the last right values came from.
  std::vector<NodeId> places;
  std::string target;
  std::string reference;  ///< With its line.
};

/// `output` indexes the outputs of both stages. Two values are the same within `tolerance`.
Parting locate(const Evaluated& target, const Evaluated& reference, std::size_t output,
               double tolerance);

/// The node that made a value, behind any views of it.
NodeId behind_views(const Graph& graph, NodeId id);

/// A node of a graph as an expression, down to named values.
std::string describe_value(const Graph& graph, NodeId id);

}  // namespace twinstep
