// Copies what goes into and comes out of kernel calls, so that each can be judged by itself.
#pragma once

#include "binding.hpp"
#include "device.hpp"

namespace twinstep::detail {

/// Notes that a storage's values are now also computed from those of another.
void inherit_sources(Storage& to, const std::vector<bool>& from);

/// Runs `launch`, and adds the call to the invocation's trace, even if it throws.
void trace_call(Invocation& invocation, const BoundCall& call, const abi::Scalars& scalars,
                cudaStream_t stream, const std::function<void()>& launch);

}  // namespace twinstep::detail
