// What the macros of one module have registered.
#pragma once

#include <core/module_abi.hpp>
#include <twinstep/reference.hpp>
#include <twinstep/target.hpp>

#include <typeindex>

namespace twinstep::detail {

struct TargetDefinition {
  abi::TargetEntry entry;
  std::map<CallKind, Target::Call> calls;
  Target::Call set_up;
  Target::Call tear_down;
  std::function<void()> set_up_process;
  std::function<void()> tear_down_process;
};

/// The state behind a Step. It lasts from `set_up` to `tear_down`.
struct Invocation {
  abi::InstanceSpec instance;
  abi::Invoke request;
  abi::Host host{};
  std::map<std::type_index, std::shared_ptr<void>> objects;
};

/// Thrown by Step::decline. It is no std::exception, so that a target's handlers let it pass.
struct Declined {
  std::string reason;
};

}  // namespace twinstep::detail
