#pragma once

#include "value.hpp"

namespace twinstep {

/// One primitive node in fp64. The result of any op but a view is dense, and has a buffer of its
/// own. Throws UsageError for an index that is out of range.
Value compute(const Graph& graph, const Node& node, const Value* operands);

Value absolute(const Value& value);

}  // namespace twinstep
