// Turns a case, which suits any target of its reference, into requests for one contract.
#pragma once

#include "worker/protocol.hpp"

namespace twinstep {

struct Plan {
  abi::InstanceSpec instance;
  StageOptions stage;
  /// Each with its `writes` in the contract's dtypes.
  std::vector<protocol::RunCall> calls;
};

/// Leaves out the calls that the target does not offer.
Plan make_plan(const Case& subject, const Contract& contract);

}  // namespace twinstep
