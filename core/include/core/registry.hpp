// What the macros of one module have registered. The runtime for composed targets builds on it.
#pragma once

#include <core/module_abi.hpp>
#include <twinstep/step.hpp>
#include <twinstep/target.hpp>

#include <memory>
#include <typeindex>

namespace twinstep::detail {

struct Invocation;

struct TargetDefinition {
  abi::TargetEntry entry;
  std::map<CallKind, std::function<void(Invocation&)>> calls;
  Target::Call set_up;
  Target::Call tear_down;
  std::function<void()> set_up_process;
  std::function<void()> tear_down_process;
  /// For a kernel: the reference that its own is made from, and whether it is the vjp of that.
  std::string origin;
  bool is_vjp = false;
};

/// The state behind a Step. It lasts from `set_up` to `tear_down`.
struct Invocation {
  abi::InstanceSpec instance;
  abi::Invoke request;
  abi::Host host{};
  std::map<std::type_index, std::shared_ptr<void>> objects;
  /// What a composed call leaves for the one who asked.
  std::optional<Capture> capture;
  Trace trace;
};

/// Thrown by Step::decline. It is no std::exception, so that a target's handlers let it pass.
struct Declined {
  std::string reason;
};

struct TargetAccess {
  static TargetDefinition& definition(Target target) { return *target.definition_; }
};

void define_call(Target target, CallKind kind, std::function<void(Invocation&)> call);

/// These throw UsageError for an unknown name. "unfused/NAME" is the target NAME.
const TargetDefinition& find_target(std::string_view name);
Model build_reference(const abi::BuildRequest& request);

/// Sends a request to the invocation's host. Throws UsageError if that refuses it.
abi::MemoryReply ask_host(const Invocation& invocation, const abi::MemoryRequest& request);

}  // namespace twinstep::detail
