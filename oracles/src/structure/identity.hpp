// Gives the same number to nodes, of any graphs, that are the same op on the same operands.
#pragma once

#include <core/stage.hpp>

#include <unordered_map>

namespace twinstep {

class NodeNumbering {
 public:
  /// One for each output of the stage. Inputs are known by their names. Composite ops stay whole,
  /// since code that takes one apart rounds in another way.
  std::vector<int> number(const Stage& stage);

 private:
  int number(const Graph& graph, NodeId id, std::vector<int>& known);
  int number(const std::string& description);

  std::unordered_map<std::string, int> numbers_;
};

}  // namespace twinstep
